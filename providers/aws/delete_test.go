package aws

import (
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

func (w *world) deletions() int { return len(w.requests("eks:Delete", "autoscaling:Delete")) }

func TestOnlyAnEmptyGroupIsDeleted(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		name := w.ensure(wanted, cloud.Ready).Name
		for _, out := range []bool{true, false} {
			w.SetOutOfCapacity(wanted.InstanceType, wanted.Zone, out)
			w.resize(name, 2)
			equal(t, "size", w.group().Size, 2)
			fails(t, w.provider.Delete(t.Context(), name), cloud.Transient, "size is 2")
		}
		equal(t, "deletions", w.deletions(), 0)

		w.resize(name, 0)
		w.SetDeletionTime(time.Hour)
		must(t, w.provider.Delete(t.Context(), name))
		must(t, w.provider.Delete(t.Context(), name))
		w.ensure(wanted, cloud.Deleting)
		w.SetDeletionTime(0)
		must(t, w.provider.Delete(t.Context(), name))
		equal(t, "deletions and groups", []int{w.deletions(), len(w.groups())}, []int{1, 0})
	})
}

func TestAGroupThatGrowsDuringTheChecksStays(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		name := w.ensure(wanted, cloud.Ready).Name
		grow := func() { _, _ = w.SetSize(name, 1) }
		w.Before("autoscaling:DeleteAutoScalingGroup", grow)
		// The second listing comes after the size has first been read.
		w.Before("eks:ListNodegroups", func() { w.Before("eks:ListNodegroups", grow) })
		fails(t, w.provider.Delete(t.Context(), name), cloud.Transient, "")
		equal(t, "state", w.group().State, cloud.Ready)
	})
}

func TestGroupsOfOthersAreLeftAlone(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		own, foreign := w.provider.ownerTags(wanted), w.provider.ownerTags(wanted)
		foreign[ownerTag] = "another"
		for _, c := range []struct {
			name string
			tags map[string]string
		}{{w.provider.name(wanted), nil}, {w.provider.name(wanted), foreign}, {"elbowroom-copy", own}} {
			w.AddSource(awsfake.Source{Name: c.name, SelfManaged: w.capacity.AWS.SelfManagedGroups, Tags: c.tags, ScalingTags: c.tags})
			equal(t, "groups", len(w.groups()), 0)
			fails(t, w.provider.Delete(t.Context(), c.name), cloud.Unsupported, "does not own")
			fails(t, w.tryEnsure(), cloud.Unsupported, "does not own")
		}
		w.resize("workers", 0)
		fails(t, w.provider.Delete(t.Context(), "workers"), cloud.Unsupported, "does not own")
		equal(t, "writes", w.deletions()+len(w.requests("eks:Create", "autoscaling:Create")), 0)
	})
}

func TestAManagedClonesAutoScalingGroupIsNotDeletedDirectly(t *testing.T) {
	w := newWorld(t, managed())
	fails(t, w.provider.Delete(t.Context(), w.ensure(wanted, cloud.Ready).AutoscalerName), cloud.Unsupported, "does not own")
}

func TestTheLastGroupOfARoleStaysSinceOtherNodesMayNeedIt(t *testing.T) {
	w := newWorld(t, managed())
	name := w.ensure(wanted, cloud.Ready).Name
	w.Remove("workers")
	w.AddSource(awsfake.Source{Name: "new", Role: "other"})
	fails(t, w.provider.Delete(t.Context(), name), cloud.Unsupported, "the last node group with the role")
	w.AddSource(awsfake.Source{Name: "workers"})
	must(t, w.provider.Delete(t.Context(), name))
	equal(t, "groups", len(w.made()), 0)
}
