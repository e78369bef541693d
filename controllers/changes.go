package controllers

import (
	"hash/maphash"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// wholeFactor makes the time between two whole passes a multiple of what the last took, up to mostWholeGap.
	// On a small cluster every pass is therefore whole.
	wholeFactor  = 30
	mostWholeGap = 2 * time.Minute
)

var versionSeed = maphash.MakeSeed()

// changes tells which workloads a pass has to judge. What a new node or a neighbour
// means for a workload that has not itself changed is seen by the next whole pass.
type changes struct {
	versions map[v1alpha1.Reference]uint64
	// wholeDue is when all are judged again.
	wholeDue time.Time
}

// in gives the workloads that have changed since the last call or have a Pending pod, or all of them if that is due.
func (c *changes) in(s *snapshot.Snapshot) (changed []*snapshot.Workload, whole bool) {
	if whole = !s.Now.Before(c.wholeDue); whole {
		c.versions = make(map[v1alpha1.Reference]uint64, len(s.Workloads))
	}
	for _, w := range s.Workloads {
		version, waits := versionOf(s, w)
		if last, known := c.versions[w.Reference]; !known || version != last || waits {
			c.versions[w.Reference] = version
			changed = append(changed, w)
		}
	}
	return changed, whole
}

// again has the next pass judge a workload.
func (c *changes) again(w *snapshot.Workload) { delete(c.versions, w.Reference) }

// judgedAll notes how long a whole pass has taken.
func (c *changes) judgedAll(began time.Time, took time.Duration) {
	c.wholeDue = began.Add(min(wholeFactor*took, mostWholeGap))
}

func versionOf(s *snapshot.Snapshot, w *snapshot.Workload) (version uint64, waits bool) {
	if w.Meta != nil {
		version = maphash.String(versionSeed, w.Meta.ResourceVersion)
	}
	for _, set := range w.ReplicaSets {
		version += maphash.String(versionSeed, set.ResourceVersion)
	}
	for _, pod := range w.Pods {
		version += uint64(pod.Stamp)
		// A pin must be lifted at once from a node that is going.
		if waits = waits || pod.Node == nil; pod.Node != nil && (s.Retiring[pod.Node.Name] || !pod.Node.Open && pod.Node.Draining()) {
			version++
		}
	}
	return version, waits
}
