package azure

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// longestText keeps Azure's words short enough for an event.
const longestText = 600

var missingAction = regexp.MustCompile(`does not have (?:authorization|permission) to perform action(?:\(s\))? '([^']+)'`)

// telltales give the cause by the text, in lower case. Neither the status nor the outer code does:
// a quota failure may be a 409 OperationNotAllowed, like a busy cluster, and AKS wraps the codes of other services.
var telltales = []struct {
	cause cloud.Cause
	words []string
}{
	{cloud.Permission, []string{"authorizationfailed", "requestdisallowedbypolicy", "scopelocked"}},
	{cloud.Quota, []string{"quotaexceeded", "vcpuquota", "exceeding approved", "cores quota", "subnetisfull", "insufficientsubnetsize", "publicipcountlimitreached"}},
	{cloud.NoCapacity, []string{
		"skunotavailable", "allocationfailed", "overconstrained",
		"vmsizenotsupported", "availabilityzonenotsupported", "is not allowed in your subscription",
	}},
}

func failure(cause cloud.Cause, format string, args ...any) *cloud.Error {
	return &cloud.Error{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

func causeOf(err error) cloud.Cause {
	if classified, ok := errors.AsType[*cloud.Error](err); ok {
		return classified.Cause
	}
	return ""
}

// classify says what can be done about an error of the SDK.
func classify(call action, err error) *cloud.Error {
	if login, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok {
		return classifyLogin(login)
	}
	response, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok || response.RawResponse == nil {
		return failure(cloud.Transient, "%s: %s", call.operation(), shorten(err.Error()))
	}
	status := response.StatusCode
	text := cmp.Or(describe(errorBody(response.RawResponse)), response.ErrorCode, "status "+strconv.Itoa(status))
	cause := causeIn(text)
	switch {
	case status == http.StatusTooManyRequests, response.ErrorCode == "ExpiredAuthenticationToken":
		cause = cloud.Transient
	case cause != "":
	case status == http.StatusForbidden:
		return failure(cloud.Permission, "%s was forbidden: %s", call, shorten(text))
	case status == http.StatusUnauthorized:
		cause = cloud.Permission
	case mayPass(status):
		cause = cloud.Transient
	default:
		cause = cloud.Unsupported
	}
	classified := explain(cause, call.operation(), text)
	classified.RetryAfter = retryAfter(response.RawResponse)
	return classified
}

func classifyLogin(err *azidentity.AuthenticationFailedError) *cloud.Error {
	classified := failure(cloud.Transient, "signing in with workload identity: %s", shorten(err.Error()))
	if response := err.RawResponse; response != nil {
		var body struct {
			Description string `json:"error_description"`
		}
		if payload, err := runtime.Payload(response); err == nil && json.Unmarshal(payload, &body) == nil && body.Description != "" {
			classified.Message = "signing in with workload identity: " + shorten(body.Description)
		}
		if classified.RetryAfter = retryAfter(response); !mayPass(response.StatusCode) {
			classified.Cause = cloud.Permission
		}
	}
	return classified
}

// classifyProvisioning does for a failed long operation what classify does for a call.
func classifyProvisioning(pool string, detail aks.ErrorDetail) *cloud.Error {
	text := describe(detail)
	return explain(cmp.Or(causeIn(text), cloud.Transient), "agent pool "+pool, text)
}

func explain(cause cloud.Cause, subject, text string) *cloud.Error {
	if missing := missingAction.FindStringSubmatch(text); missing != nil {
		// It comes first, as Azure names it only after several long identifiers.
		return failure(cause, "%s: the action %s is missing: %s", subject, missing[1], shorten(text))
	}
	return failure(cause, "%s: %s", subject, shorten(text))
}

func causeIn(text string) cloud.Cause {
	text = strings.ToLower(text)
	for _, telltale := range telltales {
		if slices.ContainsFunc(telltale.words, func(word string) bool { return strings.Contains(text, word) }) {
			return telltale.cause
		}
	}
	return ""
}

func mayPass(status int) bool {
	passing := []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusPreconditionFailed, http.StatusTooManyRequests}
	return status >= http.StatusInternalServerError || slices.Contains(passing, status)
}

// errorBody reads both forms: Resource Manager puts the error under a key, and AKS often does not.
func errorBody(response *http.Response) (detail aks.ErrorDetail) {
	payload, err := runtime.Payload(response)
	if err != nil {
		return detail
	}
	var wrapped struct {
		Error *aks.ErrorDetail `json:"error"`
	}
	if json.Unmarshal(payload, &wrapped) == nil && wrapped.Error != nil {
		return *wrapped.Error
	}
	if json.Unmarshal(payload, &detail) != nil {
		return aks.ErrorDetail{}
	}
	return detail
}

// describe puts the innermost errors first, as they are the ones that name the cause.
func describe(detail aks.ErrorDetail) string {
	parts := lists.Map(values(detail.Details), describe)
	parts = append(parts, strings.Trim(value(detail.Code)+": "+value(detail.Message), ": "))
	return strings.Join(parts, "; ")
}

func shorten(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if runes := []rune(text); len(runes) > longestText {
		return string(runes[:longestText]) + "..."
	}
	return text
}

func retryAfter(response *http.Response) time.Duration {
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return max(0, time.Duration(seconds)*time.Second)
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, time.Until(date))
	}
	return 0
}
