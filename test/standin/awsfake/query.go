package awsfake

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// form is a request in the query protocol of EC2 or Auto Scaling.
type form struct{ url.Values }

func readBody(w http.ResponseWriter, r *http.Request) (string, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	return string(body), err
}

func (s *Server) queryRequest(body string) request {
	values, _ := url.ParseQuery(body)
	f := form{values}
	service := map[string]string{"2016-11-15": "ec2", "2011-01-01": "autoscaling", "2011-06-15": "sts"}[f.Get("Version")]
	req := request{Call: Call{Action: service + ":" + f.Get("Action"), Request: body}, refuse: refuseQuery}
	for _, key := range []string{"AutoScalingGroupNames.member.1", "Tags.member.1.ResourceId", "AutoScalingGroupName"} {
		if f.Has(key) {
			req.Group = f.Get(key)
		}
	}
	if service == "ec2" {
		req.refuse = refuseEC2
	}
	handler := map[string]func(form) (reply, *refusal){
		"ec2:DescribeInstanceTypes":             s.describeInstanceTypes,
		"ec2:DescribeInstanceTypeOfferings":     s.describeOfferings,
		"ec2:DescribeSpotPriceHistory":          s.describePrices,
		"ec2:DescribeSubnets":                   s.describeSubnets,
		"ec2:DescribeLaunchTemplateVersions":    s.describeTemplateVersions,
		"ec2:DescribeImages":                    s.describeImages,
		"autoscaling:DescribeAutoScalingGroups": s.describeScalingGroups,
		"autoscaling:DescribeScalingActivities": s.describeActivities,
		"autoscaling:DescribeLifecycleHooks":    s.describeHooks,
		"autoscaling:CreateAutoScalingGroup":    s.createScalingGroup,
		"autoscaling:CreateOrUpdateTags":        s.tagScalingGroup,
		"autoscaling:DeleteAutoScalingGroup":    s.deleteScalingGroup,
	}[req.Action]
	req.handle = func() (reply, *refusal) {
		if handler == nil {
			return nil, bad("InvalidAction", "The stand-in does not serve %s.", req.Action)
		}
		return handler(f)
	}
	return req
}

func bad(code, format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// list reads the parameters that a pattern such as "SubnetId.%d" numbers from one.
func (f form) list(pattern string) (values []string) {
	for i := 1; f.Has(fmt.Sprintf(pattern, i)); i++ {
		values = append(values, f.Get(fmt.Sprintf(pattern, i)))
	}
	return values
}

func (f form) number(key string) int {
	n, _ := strconv.Atoi(f.Get(key))
	return n
}

// paging is a call's documented page size: the least and most that may be asked for, and the default.
type paging struct{ least, most, usual int }

func page[T any](s *Server, items []T, limits paging, asked, token string) (part []T, next string, refused *refusal) {
	size, start := limits.usual, 0
	if asked != "" {
		if size, _ = strconv.Atoi(asked); size < limits.least || size > limits.most {
			return nil, "", bad("InvalidParameterValue", "The page size must be from %d to %d.", limits.least, limits.most)
		}
	}
	if s.pageSize > 0 {
		size = min(size, s.pageSize)
	}
	if token != "" {
		if start, _ = strconv.Atoi(strings.TrimPrefix(token, "page-")); start <= 0 {
			return nil, "", bad("InvalidNextToken", "The token is not valid.")
		}
	}
	if start+size < len(items) {
		next = "page-" + strconv.Itoa(start+size)
	}
	return items[min(start, len(items)):min(start+size, len(items))], next, nil
}

// element is encoded XML.
type element string

func text[T string | int | bool](name string, value T) element {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, fmt.Append(nil, value))
	return nest(name, element(escaped.String()))
}

// optional leaves a zero value out.
func optional[T string | int | bool](name string, value T) element {
	var zero T
	return when(value != zero, text(name, value))
}

func when(condition bool, e element) element {
	if !condition {
		return ""
	}
	return e
}

func nest(name string, children ...element) element {
	var b strings.Builder
	for _, child := range children {
		b.WriteString(string(child))
	}
	return element("<" + name + ">" + b.String() + "</" + name + ">")
}

func texts(name, item string, values ...string) element {
	var items []element
	for _, value := range values {
		items = append(items, text(item, value))
	}
	return nest(name, items...)
}

func writeXML(w http.ResponseWriter, status int, document element) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, string(document))
}

func replyEC2(f form, children ...element) reply {
	return func(w http.ResponseWriter) { writeXML(w, http.StatusOK, nest(f.Get("Action")+"Response", children...)) }
}

func replyQuery(f form, children ...element) reply {
	return replyEC2(f, nest(f.Get("Action")+"Result", children...))
}

func refuseEC2(w http.ResponseWriter, r *refusal) {
	writeXML(w, r.status, nest("Response", nest("Errors", nest("Error", text("Code", r.code), text("Message", r.message)))))
}

func refuseQuery(w http.ResponseWriter, r *refusal) {
	writeXML(w, r.status, nest("ErrorResponse", nest("Error", text("Type", "Sender"), text("Code", r.code), text("Message", r.message))))
}
