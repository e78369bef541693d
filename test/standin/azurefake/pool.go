package azurefake

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	creating  = "Creating"
	updating  = "Updating"
	deleting  = "Deleting"
	succeeded = "Succeeded"
	failed    = "Failed"

	aksPrefix = "kubernetes.azure.com/"
	spotKey   = aksPrefix + "scalesetpriority"
	spotTaint = spotKey + "=spot:NoSchedule"
	scaleSets = "VirtualMachineScaleSets"
)

// fields are a pool's properties, by their names on the wire.
type fields map[string]json.RawMessage

// settings are the properties that the stand-in acts on. It keeps the others as they came.
type settings struct {
	VMSize         string            `json:"vmSize,omitempty"`
	Zones          []string          `json:"availabilityZones,omitempty"`
	Type           string            `json:"type,omitempty"`
	Mode           string            `json:"mode,omitempty"`
	OSType         string            `json:"osType,omitempty"`
	Priority       string            `json:"scaleSetPriority,omitempty"`
	AutoScaling    bool              `json:"enableAutoScaling"`
	Count          int               `json:"count"`
	MinCount       *int              `json:"minCount,omitempty"`
	MaxCount       int               `json:"maxCount,omitempty"`
	MaxPods        int               `json:"maxPods,omitempty"`
	Subnet         string            `json:"vnetSubnetID,omitempty"`
	PodSubnet      string            `json:"podSubnetID,omitempty"`
	HostEncryption bool              `json:"enableEncryptionAtHost,omitempty"`
	OSDiskType     string            `json:"osDiskType,omitempty"`
	Labels         map[string]string `json:"nodeLabels,omitempty"`
	Taints         []string          `json:"nodeTaints,omitempty"`
	Tags           map[string]string `json:"tags,omitempty"`
}

// defaults are AKS's for what a request leaves out.
func defaults() settings {
	return settings{Type: scaleSets, Mode: "User", OSType: "Linux", Count: 1, MaxPods: 110, OSDiskType: "Managed"}
}

func (s settings) isSpot() bool { return s.Priority == "Spot" }

func (s settings) zoneLabels() []string {
	if len(s.Zones) == 0 {
		return []string{NoZone}
	}
	labels := make([]string, len(s.Zones))
	for i, zone := range s.Zones {
		labels[i] = Region + "-" + zone
	}
	return labels
}

type agentPool struct {
	settings
	others         fields
	name, scaleSet string
	etag, state    string
	failure        *errorDetail
	// due is when the operation under way ends.
	due time.Time
	// machines are what the scale set has. Count may lag behind.
	machines int
}

func (s *Server) addPool(name string, settings settings, others fields) *agentPool {
	pool := &agentPool{name: name, settings: settings, others: others, machines: settings.Count}
	pool.scaleSet = fmt.Sprintf("aks-%s-%d-vmss", name, 31415900+s.serial)
	s.pools[name] = pool
	return pool
}

// change gives a pool a state and a new ETag.
func (s *Server) change(pool *agentPool, state string, failure *errorDetail) {
	s.serial++
	pool.state, pool.failure, pool.etag = state, failure, fmt.Sprintf("00000000-0000-0000-0001-%012d", s.serial)
}

func (p *agentPool) isBusy() bool { return p.state != succeeded && p.state != failed }

func (s *Server) finishOperations() {
	for name, pool := range s.pools {
		switch {
		case !pool.isBusy() || time.Now().Before(pool.due):
		case pool.state == deleting:
			delete(s.pools, name)
		case pool.state == creating && s.shortage(pool.settings) == AtCreation:
			s.change(pool, failed, allocationFailure())
		default:
			s.change(pool, succeeded, nil)
		}
	}
}

func (s *Server) sortedPools() []*agentPool {
	return slices.SortedFunc(maps.Values(s.pools), func(a, b *agentPool) int { return strings.Compare(a.name, b.name) })
}

// shown adds the label and the taint that AKS puts on a spot pool.
func (p *agentPool) shown() settings {
	shown := p.settings
	shown.Labels, shown.Taints = map[string]string{}, slices.Clone(p.Taints)
	maps.Copy(shown.Labels, p.Labels)
	if p.isSpot() {
		shown.Labels[spotKey], shown.Taints = "spot", append(shown.Taints, spotTaint)
	}
	return shown
}

type poolResource struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Properties fields `json:"properties"`
}

func (p *agentPool) resource() poolResource {
	properties := fields{
		"nodeImageVersion": encode("AKSUbuntu-2204gen2containerd-202608.06.0"),
		"powerState":       encode(map[string]string{"code": "Running"}),
	}
	maps.Copy(properties, p.others)
	maps.Copy(properties, p.shown().fields())
	properties["provisioningState"], properties["eTag"] = encode(p.state), encode(p.etag)
	if p.failure != nil {
		properties["status"] = encode(map[string]*errorDetail{"provisioningError": p.failure})
	}
	return poolResource{ID: clusterID + "/agentPools/" + p.name, Name: p.name, Properties: properties}
}

func (s settings) fields() (all fields) {
	if err := json.Unmarshal(encode(s), &all); err != nil {
		panic(err)
	}
	return all
}
