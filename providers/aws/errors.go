package aws

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// mostRetrySeconds keeps one odd answer from silencing the provider for long.
const mostRetrySeconds = 600

var (
	deniedCodes = []string{
		"AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "OptInRequired",
	}
	credentialCodes = []string{
		"AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException", "InvalidIdentityToken", "SignatureDoesNotMatch",
	}
	// passingCodes come with a status of 4xx, though nothing is wrong with the request.
	passingCodes = []string{
		"Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestThrottled", "TooManyRequestsException",
		"ResourceInUse", "ResourceInUseException", "ResourceContention", "ScalingActivityInProgress", "AlreadyExists",
		"ExpiredToken", "ExpiredTokenException", "RequestExpired", "InvalidSignatureException", "IDPCommunicationError",
		"InvalidNextToken", "InvalidPaginationToken", "RequestTimeout", "ServiceLinkedRoleFailure",
	}
	// quotas are named as in the Service Quotas console.
	quotas = map[string]string{
		"ResourceLimitExceededException": `the EKS quota "Managed node groups per cluster" or "Nodes per managed node group"`,
		"LimitExceeded":                  `the quota "Auto Scaling groups per region"`,
	}

	// The action that AWS names may not be the one called, as with iam:PassRole.
	namedAction = regexp.MustCompile(`not authorized to perform:? ([a-z0-9-]+:\w+)`)
	// EKS and Auto Scaling try a launch in the caller's name, and do not say which part of it was denied.
	deniedLaunch = regexp.MustCompile(`not authorized to (use|launch instances with this) launch template`)
)

func unsupported(format string, args ...any) error {
	return &cloud.Error{Cause: cloud.Unsupported, Message: fmt.Sprintf(format, args...)}
}

func transient(format string, args ...any) error {
	return &cloud.Error{Cause: cloud.Transient, Message: fmt.Sprintf(format, args...)}
}

// classify gives a *cloud.Error for any error, and nil for nil.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*cloud.Error](err); ok {
		return failure
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return transient("%v", err)
	}
	status, retryAfter := 0, time.Duration(0)
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		seconds, _ := strconv.Atoi(response.Response.Header.Get("Retry-After"))
		status, retryAfter = response.HTTPStatusCode(), time.Duration(min(max(seconds, 0), mostRetrySeconds))*time.Second
	}
	called, code := innermostAction(err), answer.ErrorCode()
	said := code + ": " + brief(answer.ErrorMessage())
	switch {
	case slices.Contains(passingCodes, code), status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return &cloud.Error{Cause: cloud.Transient, Message: called + ": " + said, RetryAfter: retryAfter}
	case quotas[code] != "":
		return &cloud.Error{Cause: cloud.Quota, Message: fmt.Sprintf("%s is reached (%s)", quotas[code], said)}
	case slices.Contains(credentialCodes, code):
		return &cloud.Error{Cause: cloud.Permission, Message: fmt.Sprintf("AWS rejects the credentials for %s (%s)", called, said)}
	case slices.Contains(deniedCodes, code), status == http.StatusForbidden, strings.Contains(said, "not authorized"):
		return &cloud.Error{Cause: cloud.Permission, Message: fmt.Sprintf("the IAM role lacks %s (%s)", cmp.Or(missingAction(said), called), said)}
	default:
		return unsupported("%s: %s", called, said)
	}
}

func missingAction(message string) string {
	if match := namedAction.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	if deniedLaunch.MatchString(message) {
		return "ec2:RunInstances, ec2:CreateTags or iam:PassRole for the launch template"
	}
	return ""
}

// brief drops the kilobyte of ciphertext that EC2 appends to a denial.
func brief(message string) string {
	message, _, _ = strings.Cut(message, "Encoded authorization failure message")
	return strings.TrimSpace(message)
}

// action names a call as an IAM policy does.
func action(call *smithy.OperationError) string {
	return strings.ToLower(strings.ReplaceAll(call.ServiceID, " ", "")) + ":" + call.OperationName
}

// innermostAction finds the call that failed, which may be the one for credentials.
func innermostAction(err error) (name string) {
	for {
		call, ok := errors.AsType[*smithy.OperationError](err)
		if !ok {
			return name
		}
		name, err = action(call), call.Err
	}
}

func hasCode(err error, code string) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && answer.ErrorCode() == code
}
