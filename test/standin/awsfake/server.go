// Package awsfake stands in for the EC2, Auto Scaling and EKS calls that Elbowroom makes, over HTTP
// on loopback. It holds one cluster, and enforces the rules that AWS documents for those calls.
// It has no call that edits a group, other than tagging. It starts no nodes: a test plays
// cluster-autoscaler, with Groups and SetSize. It checks neither signatures nor IAM conditions.
package awsfake

import (
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Version is the cluster's version of Kubernetes.
const Version = "1.34"

// Server is the stand-in. Its methods may be called at any time, from any goroutine.
type Server struct {
	http            *httptest.Server
	region, cluster string

	mu            sync.Mutex
	types         map[string]InstanceType
	subnets       map[string]string
	templates     map[string]*LaunchTemplate
	nodegroups    map[string]*nodegroup
	scalingGroups map[string]*scalingGroup
	serial        int
	calls         []Call

	faults
}

// Call is a request that the stand-in has answered.
type Call struct {
	// Action is as in an IAM policy, such as "eks:CreateNodegroup".
	Action string
	// Group is the node group or Auto Scaling group that it names, if any.
	Group string
	// Request is the body, as JSON for EKS and as a form for the others.
	Request string
	// Error is the code of the refusal, or empty.
	Error string
}

// Writes reports whether the call asks for a change.
func (c Call) Writes() bool {
	return !strings.Contains(c.Action, ":Describe") && !strings.Contains(c.Action, ":List")
}

// refusal is an error as AWS sends it.
type refusal struct {
	status        int
	code, message string
}

// reply writes a successful answer.
type reply func(http.ResponseWriter)

// request is one call, in whichever protocol.
type request struct {
	Call
	handle func() (reply, *refusal)
	refuse func(http.ResponseWriter, *refusal)
}

// Start gives a running stand-in for a cluster with no groups, in a region that sells nothing.
func Start(region, cluster string) *Server {
	s := &Server{
		region: region, cluster: cluster,
		types: map[string]InstanceType{}, subnets: map[string]string{}, templates: map[string]*LaunchTemplate{},
		nodegroups: map[string]*nodegroup{}, scalingGroups: map[string]*scalingGroup{},
		faults: newFaults(),
	}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

// Close stops the server.
func (s *Server) Close() { s.http.Close() }

// Env gives the KEY=value pairs that point an AWS SDK at the stand-in and at nothing else.
// Put them after any inherited ones.
func (s *Server) Env() []string { return Env(s.http.URL, s.region) }

// Env is Server.Env for another stand-in's URL.
func Env(url, region string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_ENDPOINT_URL_EC2=" + url, "AWS_ENDPOINT_URL_EKS=" + url,
		"AWS_ENDPOINT_URL_AUTO_SCALING=" + url, "AWS_ENDPOINT_URL_STS=" + url, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=standin", "AWS_SECRET_ACCESS_KEY=standin", "AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + url,
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=",
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_ROLE_ARN=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=",
		"AWS_CA_BUNDLE=", "AWS_USE_FIPS_ENDPOINT=", "AWS_USE_DUALSTACK_ENDPOINT=",
	}
}

// Calls gives every request so far, in order. Each of the SDK's retries is one.
func (s *Server) Calls() []Call {
	defer s.lock()()
	return slices.Clone(s.calls)
}

// lock also brings slow operations up to date, so that no timer is needed.
func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	s.advance(time.Now())
	return s.mu.Unlock
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var req request
	if strings.HasPrefix(r.URL.Path, "/clusters/") {
		req = s.eksRequest(r, body)
	} else {
		req = s.queryRequest(body)
	}
	if hook := s.takeHook(req.Action); hook != nil {
		hook()
	}
	answer, refused := s.answer(req)
	if refused == nil {
		answer(w)
		return
	}
	if refused.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	req.refuse(w, refused)
}

func (s *Server) answer(req request) (answer reply, refused *refusal) {
	defer s.lock()()
	if refused = s.obstruct(req.Action); refused == nil {
		answer, refused = req.handle()
	}
	if refused == nil && s.lost[req.Action] {
		delete(s.lost, req.Action)
		refused = &refusal{http.StatusServiceUnavailable, "ServiceUnavailable", "Service is unavailable."}
	}
	if refused != nil {
		req.Error = refused.code
	}
	s.calls = append(s.calls, req.Call)
	return answer, refused
}
