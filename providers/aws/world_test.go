package aws

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

const (
	region, cluster     = "us-east-1", "shop"
	zoneA, zoneB, zoneC = "us-east-1a", "us-east-1b", "us-east-1c"
	// labelsItself is user data that tells spot from on-demand at boot.
	labelsItself = `bootstrap.sh --kubelet-extra-args "--node-labels=node.kubernetes.io/lifecycle=$(metadata instance-life-cycle)"`
)

var wanted = cloud.Pool{Source: "workers", InstanceType: "c5.large", Zone: zoneB}

// world is the real SDK clients in front of the stand-in.
type world struct {
	*awsfake.Server
	t        *testing.T
	provider *provider
	capacity v1alpha1.CapacityConfiguration
	observed []observation
	// skew is how far the provider's clock is ahead.
	skew time.Duration
}

type observation struct {
	operation string
	err       error
}

func managed() awsfake.Source {
	return awsfake.Source{Name: "workers", InstanceTypes: []string{"m5.large"}, Zones: []string{zoneA, zoneB}, Size: 2}
}

func selfManaged() awsfake.Source {
	source := managed()
	source.SelfManaged, source.LaunchTemplate = true, &awsfake.LaunchTemplate{Image: &awsfake.Image{}, UserData: labelsItself}
	return source
}

func bothKinds(t *testing.T, test func(*testing.T, *world)) {
	t.Run("managed", func(t *testing.T) { test(t, newWorld(t, managed())) })
	t.Run("self-managed", func(t *testing.T) { test(t, newWorld(t, selfManaged())) })
}

func setEnv(t *testing.T, pairs ...string) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		t.Setenv(key, value)
	}
}

// newWorld also checks, at the end of every test, that nothing was written to but clones.
func newWorld(t *testing.T, source awsfake.Source) *world {
	w := &world{Server: awsfake.Start(region, cluster), t: t}
	t.Cleanup(w.Close)
	setEnv(t, append(w.Env(), "AWS_MAX_ATTEMPTS=1")...)
	everywhere := map[string]float64{zoneA: 0.04, zoneB: 0.03, zoneC: 0.05}
	for _, sold := range []awsfake.InstanceType{
		{Name: "m5.large"}, {Name: "c5.large", BIOSOnly: true}, {Name: "m5d.large", LocalDisks: true}, {Name: "m4.large", Xen: true},
		{Name: "m5.metal", Metal: true}, {Name: "m6g.large", Architecture: "arm64"}, {Name: "a1.large", Architecture: "arm64"},
		{Name: "g4dn.xlarge", GPUs: 1, GPUModel: "T4"}, {Name: "g4dn.12xlarge", GPUs: 4, GPUModel: "T4"}, {Name: "g5.xlarge", GPUs: 1, GPUModel: "A10G"},
		{Name: "u1.large", OnDemandOnly: true}, {Name: "mac1.metal", Architecture: "x86_64_mac"},
		{Name: "r5.large", Interfaces: 15, Prices: map[string]float64{zoneA: 0}},
	} {
		if sold.CPUs, sold.MemoryMiB = 2, 8192; sold.Prices == nil {
			sold.Prices = everywhere
		}
		w.AddInstanceTypes(sold)
	}
	w.AddSource(source)
	w.capacity = v1alpha1.CapacityConfiguration{
		MaxNodesPerPool: 7, SourceGroups: []string{source.Name},
		AWS: &v1alpha1.AWSConfiguration{Region: region, Cluster: cluster, SelfManagedGroups: source.SelfManaged},
	}
	w.restart()
	t.Cleanup(func() {
		for _, call := range w.Calls() {
			if call.Writes() && call.Group != "" && !strings.HasPrefix(strings.TrimPrefix(call.Group, "eks-"), "elbowroom-") || strings.Contains(call.Request, "ForceDelete") {
				t.Errorf("an unsafe call was made: %+v", call)
			}
		}
	})
	return w
}

// restart forgets all that a provider holds, as a crash does.
func (w *world) restart() {
	p, err := New(w.t.Context(), w.capacity, func(operation string, err error) { w.observed = append(w.observed, observation{operation, err}) })
	must(w.t, err)
	w.provider = p.(*provider)
	w.provider.now = func() time.Time { return time.Now().Add(w.skew) }
}

func (w *world) ensure(pool cloud.Pool, state cloud.State) cloud.Group {
	w.t.Helper()
	group, err := w.provider.Ensure(w.t.Context(), pool)
	must(w.t, err)
	if group.State != state {
		w.t.Fatalf("the group is %s, want %s", group.State, state)
	}
	return group
}

func (w *world) tryEnsure() error {
	_, err := w.provider.Ensure(w.t.Context(), wanted)
	return err
}

func (w *world) groups() []cloud.Group {
	w.t.Helper()
	groups, err := w.provider.Groups(w.t.Context())
	must(w.t, err)
	return groups
}

func (w *world) group() cloud.Group {
	w.t.Helper()
	groups := w.groups()
	if len(groups) != 1 {
		w.t.Fatalf("want one group, have %+v", groups)
	}
	return groups[0]
}

func (w *world) template() cloud.Template {
	w.t.Helper()
	template, err := w.provider.Template(w.t.Context(), "workers")
	must(w.t, err)
	return template
}

// made gives the stand-in's own account of the groups that were created.
func (w *world) made() []awsfake.Group {
	return slices.DeleteFunc(w.Groups(), func(g awsfake.Group) bool { return g.Seeded })
}

func (w *world) resize(name string, size int) {
	w.t.Helper()
	_, err := w.SetSize(name, size)
	must(w.t, err)
}

// requests gives the bodies of the calls whose action begins so.
func (w *world) requests(prefixes ...string) (bodies []string) {
	for _, call := range w.Calls() {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(call.Action, prefix) }) {
			bodies = append(bodies, call.Request)
		}
	}
	return bodies
}

func (w *world) createAction() string {
	if w.capacity.AWS.SelfManagedGroups {
		return "autoscaling:CreateAutoScalingGroup"
	}
	return "eks:CreateNodegroup"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func fails(t *testing.T, err error, cause cloud.Cause, words string) cloud.Error {
	t.Helper()
	failure, ok := err.(*cloud.Error) //nolint:errorlint // The contract promises the type itself.
	if !ok || failure == nil || failure.Cause != cause || !strings.Contains(failure.Message, words) {
		t.Fatalf("got %#v, want a failure of cause %s that says %q", err, cause, words)
	}
	return *failure
}
