package azurefake

import (
	"net/http"
	"strconv"
	"time"
)

// Stage is when a shortage shows.
type Stage int

// The stages of a shortage.
const (
	// Never ends a shortage.
	Never Stage = iota
	// AtRequest refuses the PUT with SkuNotAvailable.
	AtRequest
	// AtCreation accepts the PUT, and leaves the pool Failed with ZonalAllocationFailed.
	AtCreation
	// AtLaunch lets the empty pool be created. SetCount then fails, and leaves the pool as AtCreation does.
	AtLaunch
	// AtLaunchUnreported is AtLaunch with no trace on the agent pool, so that only cluster-autoscaler can tell of it.
	AtLaunchUnreported
)

type spotPool struct{ size, zone string }

// SetShortage puts a size out of spot capacity in a zone.
func (s *Server) SetShortage(size, zone string, stage Stage) {
	s.locked(func() { s.shortages[spotPool{size, zone}] = stage })
}

func (s *Server) shortage(settings settings) Stage {
	if !settings.isSpot() {
		return Never
	}
	return s.shortages[spotPool{settings.VMSize, settings.zoneLabels()[0]}]
}

func allocationFailure() *errorDetail {
	return &errorDetail{Code: "ResourceOperationFailure", Message: "The resource operation completed with terminal provisioning state 'Failed'.", Details: []errorDetail{
		{Code: "ZonalAllocationFailed", Message: "Allocation failed. We do not have sufficient capacity for the requested VM size in this zone."},
	}}
}

// SetCreationTime sets how long a pool that is created from now on stays Creating.
func (s *Server) SetCreationTime(d time.Duration) { s.locked(func() { s.creationTime = d }) }

// SetDeletionTime sets how long a pool that is deleted from now on stays Deleting.
func (s *Server) SetDeletionTime(d time.Duration) { s.locked(func() { s.deletionTime = d }) }

// Finish ends the operations under way, whatever time they had left.
func (s *Server) Finish() {
	s.locked(func() {
		for _, pool := range s.pools {
			pool.due = time.Time{}
		}
	})
}

// SetBusy plays an operation on the whole cluster, during which every write gets a 409.
func (s *Server) SetBusy(busy bool) { s.locked(func() { s.busy = busy }) }

// Deny takes an action, or SignIn, from the client.
func (s *Server) Deny(action string) { s.locked(func() { s.denied[action] = true }) }

// Allow undoes Deny.
func (s *Server) Allow(action string) { s.locked(func() { delete(s.denied, action) }) }

// Fault is an error to answer with.
type Fault struct {
	Status        int
	Code, Message string
	RetryAfter    time.Duration
	// CarriedOut lets the request take effect all the same, as when its answer is lost.
	CarriedOut bool
}

// Throttled is the fault of a client that asks too often.
func Throttled(retryAfter time.Duration) Fault {
	return Fault{Status: http.StatusTooManyRequests, Code: "Throttled", Message: "The request limit has been exceeded.", RetryAfter: retryAfter}
}

// Fail answers the next calls of an action with these faults, one each.
func (s *Server) Fail(action string, faults ...Fault) {
	s.locked(func() { s.faults[action] = append(s.faults[action], faults...) })
}

func (s *Server) nextFault(action string) (Fault, bool) {
	faults := s.faults[action]
	if len(faults) == 0 {
		return Fault{}, false
	}
	s.faults[action] = faults[1:]
	return faults[0], true
}

func (f Fault) reply() reply {
	answer := refusal(f.Status, f.Code, "%s", f.Message)
	if f.RetryAfter > 0 {
		answer.header.Set("Retry-After", strconv.Itoa(int(f.RetryAfter.Seconds())))
	}
	return answer
}

// Before runs a function once, just before the next call of an action is served. It stages races, and may use the Server.
func (s *Server) Before(action string, do func()) { s.locked(func() { s.hooks[action] = do }) }

func (s *Server) runHook(action string) {
	var hook func()
	s.locked(func() {
		hook = s.hooks[action]
		delete(s.hooks, action)
	})
	if hook != nil {
		hook()
	}
}
