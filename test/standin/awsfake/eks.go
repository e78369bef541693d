package awsfake

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var (
	eksPath    = regexp.MustCompile(`^/clusters/([^/]+)(/node-groups)?(?:/([^/]+))?$`)
	eksEffects = map[corev1.TaintEffect]string{
		corev1.TaintEffectNoSchedule: "NO_SCHEDULE", corev1.TaintEffectNoExecute: "NO_EXECUTE", corev1.TaintEffectPreferNoSchedule: "PREFER_NO_SCHEDULE",
	}
)

func kubernetesEffect(name string) corev1.TaintEffect {
	for effect, inEKS := range eksEffects {
		if inEKS == name {
			return effect
		}
	}
	return ""
}

type nodegroup struct {
	nodegroupBody
	seeded bool
	// since is when its creation or deletion began, and doom what its creation will fail with.
	since              time.Time
	doom               *issue
	token, scalingName string
}

// nodegroupBody is both the request to create one, and its description.
type nodegroupBody struct {
	Name           string            `json:"nodegroupName"`
	Status         string            `json:"status"`
	CreatedAt      int64             `json:"createdAt"`
	CapacityType   string            `json:"capacityType"`
	AMIType        string            `json:"amiType,omitempty"`
	Version        string            `json:"version,omitempty"`
	ReleaseVersion string            `json:"releaseVersion,omitempty"`
	NodeRole       string            `json:"nodeRole"`
	InstanceTypes  []string          `json:"instanceTypes,omitempty"`
	Subnets        []string          `json:"subnets"`
	DiskSize       *int              `json:"diskSize,omitempty"`
	RemoteAccess   json.RawMessage   `json:"remoteAccess,omitempty"`
	LaunchTemplate *templateRef      `json:"launchTemplate,omitempty"`
	Scaling        *scalingConfig    `json:"scalingConfig"`
	Labels         map[string]string `json:"labels,omitempty"`
	Taints         []taint           `json:"taints,omitempty"`
	Tags           map[string]string `json:"tags,omitempty"`
	Health         struct {
		Issues []issue `json:"issues,omitempty"`
	} `json:"health"`
	Resources map[string][]map[string]string `json:"resources,omitempty"`
}

type templateRef struct {
	ID      string `json:"id,omitempty"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
}

type scalingConfig struct {
	Min     int `json:"minSize"`
	Max     int `json:"maxSize"`
	Desired int `json:"desiredSize"`
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

type issue struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// setHealth does nothing for a self-managed group, or one that is on its way in or out.
func (n *nodegroup) setHealth(status string, issues ...issue) {
	if n != nil && (n.Status == "ACTIVE" || n.Status == "DEGRADED") {
		n.Status, n.Health.Issues = status, issues
	}
}

func (s *Server) eksRequest(r *http.Request, body string) request {
	req := request{Call: Call{Action: "eks:Unknown", Request: body}, refuse: refuseEKS}
	req.handle = func() (reply, *refusal) {
		return nil, bad("InvalidRequestException", "The stand-in does not serve %s %s.", r.Method, r.URL.Path)
	}
	path := eksPath.FindStringSubmatch(r.URL.Path)
	if path == nil {
		return req
	}
	cluster, name := path[1], path[3]
	req.Group = name
	switch route := r.Method + path[2]; {
	case route == "GET" && name == "":
		req.Action, req.handle = "eks:DescribeCluster", s.describeCluster
	case route == "GET/node-groups" && name == "":
		req.Action, req.handle = "eks:ListNodegroups", func() (reply, *refusal) { return s.listNodegroups(form{r.URL.Query()}) }
	case route == "GET/node-groups":
		req.Action, req.handle = "eks:DescribeNodegroup", func() (reply, *refusal) { return s.describeNodegroup(name) }
	case route == "DELETE/node-groups":
		req.Action, req.handle = "eks:DeleteNodegroup", func() (reply, *refusal) { return s.deleteNodegroup(name) }
	case route == "POST/node-groups" && name == "":
		var input struct {
			nodegroupBody
			Token string `json:"clientRequestToken"`
		}
		// What cannot be read is then refused for what it lacks.
		_ = json.Unmarshal([]byte(body), &input)
		req.Action, req.Group = "eks:CreateNodegroup", input.Name
		req.handle = func() (reply, *refusal) { return s.createNodegroup(input.nodegroupBody, input.Token) }
	}
	if cluster != s.cluster {
		req.handle = func() (reply, *refusal) {
			return nil, &refusal{http.StatusNotFound, "ResourceNotFoundException", "No cluster found for name: " + cluster + "."}
		}
	}
	return req
}

// replyJSON encodes at once, while the lock is held.
func replyJSON[T any](value T) (reply, *refusal) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, &refusal{http.StatusInternalServerError, "ServerException", err.Error()}
	}
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}, nil
}

func refuseEKS(w http.ResponseWriter, r *refusal) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Amzn-Errortype", r.code)
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": r.message})
}

func (s *Server) describeCluster() (reply, *refusal) {
	return replyJSON(map[string]map[string]string{"cluster": {"name": s.cluster, "version": Version, "status": "ACTIVE"}})
}

func (s *Server) listNodegroups(f form) (reply, *refusal) {
	names, next, refused := page(s, slices.Sorted(maps.Keys(s.nodegroups)), paging{1, 100, 100}, f.Get("maxResults"), f.Get("nextToken"))
	if refused != nil {
		return nil, refused
	}
	return replyJSON(struct {
		Names []string `json:"nodegroups,omitempty"`
		Next  string   `json:"nextToken,omitempty"`
	}{names, next})
}

// describeNodegroup keeps the desired size at which the group was made, as EKS learns of a new one only later.
func (s *Server) describeNodegroup(name string) (reply, *refusal) {
	n := s.nodegroups[name]
	if n == nil {
		return nil, &refusal{http.StatusNotFound, "ResourceNotFoundException", "No node group found for name: " + name + "."}
	}
	if n.scalingName != "" {
		n.Resources = map[string][]map[string]string{"autoScalingGroups": {{"name": n.scalingName}}}
	}
	return replyJSON(map[string]nodegroupBody{"nodegroup": n.nodegroupBody})
}

// deleteNodegroup takes any instances with it, as EKS does.
func (s *Server) deleteNodegroup(name string) (reply, *refusal) {
	if n := s.nodegroups[name]; n != nil && n.Status != "DELETING" {
		n.Status, n.since = "DELETING", time.Now()
	}
	return s.describeNodegroup(name)
}

func (s *Server) createNodegroup(body nodegroupBody, token string) (reply, *refusal) {
	if n := s.nodegroups[body.Name]; n != nil && token != "" && n.token == token {
		return s.describeNodegroup(body.Name)
	} else if n != nil {
		return nil, &refusal{http.StatusConflict, "ResourceInUseException", "NodeGroup already exists with name " + body.Name + " and cluster name " + s.cluster}
	}
	if refused := s.authorize("eks", "iam:PassRole"); refused != nil {
		return nil, refused
	}
	if flaw := cmp.Or(s.flaw(&body), s.templateFlaw(&body), s.imageFlaw(&body)); flaw != "" {
		return nil, bad("InvalidParameterException", "%s", flaw)
	}
	if body.LaunchTemplate != nil && s.denied["ec2:RunInstances"] {
		return nil, bad("InvalidRequestException", "You are not authorized to launch instances with this launch template.")
	}
	if len(s.nodegroups) >= s.groupQuota {
		return nil, bad("ResourceLimitExceededException", "You have reached the limit of %d node groups for this cluster.", s.groupQuota)
	}
	body.Status, body.CreatedAt, body.Version, body.CapacityType = "CREATING", time.Now().Unix(), Version, cmp.Or(body.CapacityType, "ON_DEMAND")
	s.nodegroups[body.Name], s.nextIssue = &nodegroup{nodegroupBody: body, since: time.Now(), token: token, doom: s.nextIssue}, nil
	return s.describeNodegroup(body.Name)
}
