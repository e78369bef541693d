package azurefake

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

func (s *Server) listPools(r request) reply {
	var resources []poolResource
	for _, pool := range s.sortedPools() {
		resources = append(resources, pool.resource())
	}
	return page(r, resources)
}

func noSuchPool(r request) reply {
	return aksRefusal(http.StatusNotFound, "NotFound", "Could not find the agentpool: %s.", r.PathValue("pool"))
}

func (s *Server) getPool(r request) reply {
	if pool := s.pools[r.PathValue("pool")]; pool != nil {
		return ok(pool.resource())
	}
	return noSuchPool(r)
}

func (s *Server) listMachines(r request) reply {
	pool := s.pools[r.PathValue("pool")]
	if pool == nil {
		return noSuchPool(r)
	}
	machines := make([]map[string]string, pool.machines)
	for i := range machines {
		machines[i] = map[string]string{"name": fmt.Sprintf("%s%06d", pool.scaleSet, i)}
	}
	return page(r, machines)
}

// putPool creates or updates, as in AKS: only a precondition tells the two apart.
func (s *Server) putPool(r request) reply {
	name := r.PathValue("pool")
	var body poolResource
	wanted := defaults()
	if json.Unmarshal([]byte(r.call.Body), &body) != nil || json.Unmarshal(encode(body.Properties), &wanted) != nil {
		return aksRefusal(http.StatusBadRequest, "UnmarshalError", "The body is not an agent pool.")
	}
	if wanted.Subnet != "" || wanted.PodSubnet != "" {
		if r.call.Actions = append(r.call.Actions, JoinSubnet); s.denied[JoinSubnet] {
			return refusal(http.StatusForbidden, "LinkedAuthorizationFailed",
				"The client '%s' has permission to perform action '%s' on scope '%s'; however, it does not have permission to perform action(s) '%s' on the linked scope(s) '%s'.",
				client, WritePool, r.URL.Path, JoinSubnet, wanted.Subnet)
		}
	}
	pool := s.pools[name]
	if refused := s.checkWrite(r, pool); refused != nil {
		return *refused
	}
	if broken := s.brokenRule(name, pool, wanted, body.Properties); broken != nil {
		return jsonReply(http.StatusBadRequest, broken)
	}
	if pool != nil {
		pool.settings, pool.others, pool.machines = wanted, body.Properties, wanted.Count
		return s.begin(pool, updating, 0, http.StatusOK)
	}
	if s.shortage(wanted) == AtRequest {
		return aksRefusal(http.StatusConflict, "SkuNotAvailable", "The requested VM size %s is currently not available in location '%s'.", wanted.VMSize, Region)
	}
	if over := s.overQuota(wanted, wanted.Count); over != nil {
		return jsonReply(http.StatusConflict, over)
	}
	return s.begin(s.addPool(name, wanted, body.Properties), creating, s.creationTime, http.StatusCreated)
}

// deletePool deletes a pool with its nodes, as AKS does.
func (s *Server) deletePool(r request) reply {
	pool := s.pools[r.PathValue("pool")]
	if pool == nil {
		return reply{status: http.StatusNoContent}
	}
	if refused := s.checkWrite(r, pool); refused != nil {
		return *refused
	}
	answer := s.begin(pool, deleting, s.deletionTime, http.StatusAccepted)
	answer.body = nil
	return answer
}

// checkWrite applies the preconditions, and allows a pool one operation at a time. The pool may be nil.
func (s *Server) checkWrite(r request, pool *agentPool) *reply {
	match, noneMatch := r.call.IfMatch, r.call.IfNoneMatch
	switch {
	case match != "" && noneMatch != "", noneMatch != "" && noneMatch != "*":
		return new(aksRefusal(http.StatusBadRequest, "BadRequest", "Give If-Match, or If-None-Match with *."))
	case noneMatch != "" && pool != nil, match != "" && (pool == nil || match != "*" && match != pool.etag):
		return new(aksRefusal(http.StatusPreconditionFailed, "PreconditionFailed", "The precondition on the ETag does not hold."))
	case s.busy || pool != nil && pool.isBusy():
		return new(aksRefusal(http.StatusConflict, "OperationNotAllowed", "Operation is not allowed because another operation is in progress."))
	}
	return nil
}

// begin starts a long operation. Its address is not served, so a client that polls it shows as Stray.
func (s *Server) begin(pool *agentPool, state string, takes time.Duration, status int) reply {
	s.change(pool, state, nil)
	pool.due = time.Now().Add(takes)
	answer := jsonReply(status, pool.resource())
	answer.header.Set("Azure-AsyncOperation",
		s.https.URL+subscriptions+"/providers/Microsoft.ContainerService/locations/"+Region+"/operations/"+pool.etag)
	return answer
}
