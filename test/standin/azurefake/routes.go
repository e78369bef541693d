package azurefake

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The actions that calls need, by the names that a role gives them.
const (
	ReadCluster  = "Microsoft.ContainerService/managedClusters/read"
	ReadPools    = "Microsoft.ContainerService/managedClusters/agentPools/read"
	WritePool    = "Microsoft.ContainerService/managedClusters/agentPools/write"
	DeletePool   = "Microsoft.ContainerService/managedClusters/agentPools/delete"
	ReadMachines = "Microsoft.ContainerService/managedClusters/agentPools/machines/read"
	ReadSKUs     = "Microsoft.Compute/skus/read"
	ReadUsages   = "Microsoft.Compute/locations/usages/read"
	JoinSubnet   = "Microsoft.Network/virtualNetworks/subnets/join/action"
	// SignIn stands for a request to the token endpoint.
	SignIn = "sign-in"
	// Stray stands for a request that the stand-in does not serve, or that was meant for another host.
	Stray = "stray"
)

const largestBody = 1 << 20

// Call is one request.
type Call struct {
	// Actions has the one that the request needs, and then those that it needs on linked resources.
	Actions                  []string
	Method, Path, APIVersion string
	IfMatch, IfNoneMatch     string
	Body                     string
	Status                   int
}

// Calls gives the log, oldest first.
func (s *Server) Calls() (calls []Call) {
	s.locked(func() { calls = slices.Clone(s.calls) })
	return calls
}

// request is what a handler sees. Handlers run under the lock.
type request struct {
	*http.Request
	call *Call
}

func (s *Server) routes() http.Handler {
	const (
		managed = subscriptions + "/resourceGroups/{group}/providers/Microsoft.ContainerService/managedClusters/{cluster}"
		compute = subscriptions + "/providers/Microsoft.Compute"
	)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /"+tenant+"/v2.0/.well-known/openid-configuration", s.describeAuthority)
	mux.HandleFunc("POST /"+tenant+"/oauth2/v2.0/token", s.signIn)
	mux.Handle("GET "+compute+"/skus", s.serve(ReadSKUs, s.listSKUs))
	mux.Handle("GET "+compute+"/locations/"+Region+"/usages", s.serve(ReadUsages, s.listUsages))
	mux.Handle("GET "+managed, s.serve(ReadCluster, getCluster))
	mux.Handle("GET "+managed+"/agentPools", s.serve(ReadPools, s.listPools))
	mux.Handle("GET "+managed+"/agentPools/{pool}", s.serve(ReadPools, s.getPool))
	mux.Handle("PUT "+managed+"/agentPools/{pool}", s.serve(WritePool, s.putPool))
	mux.Handle("DELETE "+managed+"/agentPools/{pool}", s.serve(DeletePool, s.deletePool))
	mux.Handle("GET "+managed+"/agentPools/{pool}/machines", s.serve(ReadMachines, s.listMachines))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" && r.URL.Host == "" {
			mux.ServeHTTP(w, r)
			return
		}
		s.locked(func() {
			s.calls = append(s.calls, Call{Actions: []string{Stray}, Method: r.Method, Path: r.RequestURI, Status: http.StatusNotFound})
		})
		refusal(http.StatusNotFound, "NotFound", "The stand-in does not serve this.").write(w)
	})
}

func (s *Server) serve(action string, handle func(request) reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(io.LimitReader(r.Body, largestBody))
		if err != nil {
			return
		}
		call := Call{
			Actions: []string{action}, Method: r.Method, Path: r.URL.Path, APIVersion: r.URL.Query().Get("api-version"),
			IfMatch: r.Header.Get("If-Match"), IfNoneMatch: r.Header.Get("If-None-Match"), Body: string(body),
		}
		s.runHook(action)
		var answer reply
		s.locked(func() {
			answer = s.answer(request{r, &call}, handle)
			call.Status = answer.status
			s.calls = append(s.calls, call)
		})
		answer.write(w)
	})
}

// answer makes Resource Manager's own checks before a service sees the request.
func (s *Server) answer(r request, handle func(request) reply) reply {
	action := r.call.Actions[0]
	_, unstable := time.Parse(time.DateOnly, r.call.APIVersion)
	switch {
	case r.Header.Get("Authorization") != "Bearer "+bearer:
		return refusal(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	case s.denied[action]:
		return refusal(http.StatusForbidden, "AuthorizationFailed",
			"The client '%s' does not have authorization to perform action '%s' over scope '%s' or the scope is invalid.", client, action, r.URL.Path)
	case unstable != nil:
		// It plays the day on which the previews have been turned off.
		return refusal(http.StatusBadRequest, "InvalidApiVersionParameter", "The api-version '%s' is invalid.", r.call.APIVersion)
	case r.PathValue("cluster") != "" && (!strings.EqualFold(r.PathValue("group"), resourceGroup) || !strings.EqualFold(r.PathValue("cluster"), cluster)):
		return refusal(http.StatusNotFound, "ResourceNotFound",
			"The Resource 'Microsoft.ContainerService/managedClusters/%s' under resource group '%s' was not found.", r.PathValue("cluster"), r.PathValue("group"))
	}
	if fault, found := s.nextFault(action); found {
		if fault.CarriedOut {
			handle(r)
		}
		return fault.reply()
	}
	return handle(r)
}

func getCluster(request) reply {
	return ok(map[string]string{"id": clusterID, "name": cluster, "location": Region})
}
