package awsfake

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// What a failed launch says, for FailLaunches.
const (
	NoCapacity = "Could not launch Spot Instances. InsufficientInstanceCapacity - There is no Spot capacity available that matches your request. Launching EC2 instance failed."
	OverQuota  = "Could not launch Spot Instances. MaxSpotInstanceCountExceeded - Max spot instance count exceeded. Launching EC2 instance failed."
)

type pool struct{ instanceType, zone string }

type faults struct {
	creationTime, deletionTime time.Duration
	pageSize, groupQuota       int
	nextIssue                  *issue
	launchFailures             map[pool]string
	denied, lost               map[string]bool
	throttled                  map[string]int
	hooks                      map[string]func()
}

func newFaults() faults {
	return faults{
		groupQuota: 30, launchFailures: map[pool]string{},
		denied: map[string]bool{}, lost: map[string]bool{}, throttled: map[string]int{}, hooks: map[string]func(){},
	}
}

// SetCreationTime sets how long a node group stays CREATING, for those under way too. It is zero at first.
func (s *Server) SetCreationTime(d time.Duration) {
	defer s.lock()()
	s.creationTime = d
}

// SetDeletionTime sets how long a group takes to go, for those under way too. It is zero at first.
func (s *Server) SetDeletionTime(d time.Duration) {
	defer s.lock()()
	s.deletionTime = d
}

// SetPageSize cuts every page to so many items, as AWS may. Zero leaves the documented sizes.
func (s *Server) SetPageSize(items int) {
	defer s.lock()()
	s.pageSize = items
}

// SetGroupQuota caps the node groups, and likewise the Auto Scaling groups. It is 30 at first.
func (s *Server) SetGroupQuota(groups int) {
	defer s.lock()()
	s.groupQuota = groups
}

// FailNextCreation makes the next node group end as CREATE_FAILED, with this health issue.
func (s *Server) FailNextCreation(code, message string) {
	defer s.lock()()
	s.nextIssue = &issue{Code: code, Message: message}
}

// SetOutOfCapacity makes launches in a spot pool fail for want of capacity, or succeed again.
func (s *Server) SetOutOfCapacity(instanceType, zone string, out bool) {
	s.FailLaunches(instanceType, zone, map[bool]string{true: NoCapacity}[out])
}

// FailLaunches makes launches in a spot pool fail with a message. An empty one ends that.
func (s *Server) FailLaunches(instanceType, zone, message string) {
	defer s.lock()()
	s.launchFailures[pool{instanceType, zone}] = message
}

// Deny refuses an action, such as "eks:CreateNodegroup". Creation also checks "iam:PassRole" and,
// with a launch template, "ec2:RunInstances".
func (s *Server) Deny(action string) {
	defer s.lock()()
	s.denied[action] = true
}

// Allow undoes Deny.
func (s *Server) Allow(action string) {
	defer s.lock()()
	delete(s.denied, action)
}

// Throttle refuses the next so many requests for an action, as its service does when asked too often.
func (s *Server) Throttle(action string, requests int) {
	defer s.lock()()
	s.throttled[action] = requests
}

// LoseAnswer carries out the next request for an action, and answers 503 all the same.
func (s *Server) LoseAnswer(action string) {
	defer s.lock()()
	s.lost[action] = true
}

// Before runs a function once, when the next request for an action has come and before it is carried out.
func (s *Server) Before(action string, hook func()) {
	defer s.lock()()
	s.hooks[action] = hook
}

func (s *Server) takeHook(action string) func() {
	defer s.lock()()
	hook := s.hooks[action]
	delete(s.hooks, action)
	return hook
}

func (s *Server) obstruct(action string) *refusal {
	service, _, _ := strings.Cut(action, ":")
	if s.throttled[action] == 0 {
		return s.authorize(service, action)
	}
	s.throttled[action]--
	switch service {
	case "ec2":
		return &refusal{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	case "eks":
		return &refusal{http.StatusTooManyRequests, "TooManyRequestsException", "Too Many Requests"}
	default:
		return &refusal{http.StatusBadRequest, "Throttling", "Rate exceeded"}
	}
}

func (s *Server) authorize(service, action string) *refusal {
	if !s.denied[action] {
		return nil
	}
	message := fmt.Sprintf("User: arn:aws:sts::%s:assumed-role/elbowroom/session is not authorized to perform: %s because no identity-based policy allows it", account, action)
	switch service {
	case "ec2":
		return &refusal{http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation. Encoded authorization failure message: " + strings.Repeat("x", 500)}
	case "eks":
		return &refusal{http.StatusForbidden, "AccessDeniedException", message}
	default:
		return &refusal{http.StatusForbidden, "AccessDenied", message}
	}
}
