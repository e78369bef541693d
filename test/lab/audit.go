package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"

	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"
)

// Access and token reviews are sent as creates, but are only questions.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: None
  users: ["system:apiserver"]
- level: None
  resources: [{group: authentication.k8s.io}, {group: authorization.k8s.io}]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
`

// Write is a request to change something, whether or not it succeeded.
type Write struct {
	Verb        string
	Resource    string
	Subresource string
	Namespace   string
	// Name is empty for a create that left the name to the server.
	Name   string
	DryRun bool
	// Code is the HTTP status, or zero if the answer is not in the log yet.
	Code int
}

// String reads like "create pods/eviction default/web-0".
func (w Write) String() string {
	return fmt.Sprintf("%s %s %s", w.Verb, path.Join(w.Resource, w.Subresource), path.Join(w.Namespace, w.Name))
}

// Writes returns every write that a user has attempted, oldest first. A service
// account's user name is system:serviceaccount:NAMESPACE:NAME.
func (c *Cluster) Writes(user string) ([]Write, error) {
	log, err := os.ReadFile(c.path(auditLogFile))
	if err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}
	log = log[:bytes.LastIndexByte(log, '\n')+1] // The last line may be half written.

	// A request is logged before it is served, so none is missed, and again
	// afterwards, with more detail.
	var writes []Write
	position := map[types.UID]int{}
	for line := range bytes.Lines(log) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if event.User.Username != user || event.ObjectRef == nil {
			continue
		}
		if i, seen := position[event.AuditID]; seen {
			writes[i] = writeOf(&event)
			continue
		}
		position[event.AuditID] = len(writes)
		writes = append(writes, writeOf(&event))
	}
	return writes, nil
}

func writeOf(event *auditv1.Event) Write {
	write := Write{
		Verb:        event.Verb,
		Resource:    event.ObjectRef.Resource,
		Subresource: event.ObjectRef.Subresource,
		Namespace:   event.ObjectRef.Namespace,
		Name:        event.ObjectRef.Name,
	}
	if uri, err := url.ParseRequestURI(event.RequestURI); err == nil {
		write.DryRun = uri.Query().Has("dryRun")
	}
	if event.ResponseStatus != nil {
		write.Code = int(event.ResponseStatus.Code)
	}
	return write
}
