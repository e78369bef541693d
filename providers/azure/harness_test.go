package azure

import (
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

const (
	d4 = "Standard_D4s_v5"
	e4 = "Standard_E4s_v5"
	f4 = "Standard_F4s_v2"
)

var (
	allZones = []string{azurefake.Zone1, azurefake.Zone2, azurefake.Zone3}
	wanted   = cloud.Pool{Source: "work", InstanceType: e4, Zone: azurefake.Zone2}
	another  = cloud.Pool{Source: "work", InstanceType: f4, Zone: azurefake.Zone1}
)

// world is a provider and its stand-in, which sells three sizes and has the pool "work" in two zones.
type world struct {
	*testing.T
	cloud.Provider
	azure    *azurefake.Server
	capacity v1alpha1.CapacityConfiguration
	clock    time.Time
	observed []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in's certificate is trusted through SSL_CERT_FILE")
	}
	server, err := azurefake.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	for _, variable := range server.Env() {
		name, setting, _ := strings.Cut(variable, "=")
		t.Setenv(name, setting)
	}
	w := &world{T: t, azure: server, clock: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}
	w.capacity = v1alpha1.CapacityConfiguration{Azure: server.Configuration(), SourceGroups: []string{"work"}, MaxNodesPerPool: 7}
	server.AddSKUs(sku(d4), sku(e4), sku(f4))
	w.setSource("")
	w.restart()
	t.Cleanup(w.checkCalls)
	return w
}

// sku has 4 vCPUs in all zones. Capabilities are written name=value.
func sku(name string, capabilities ...string) azurefake.SKU {
	s := azurefake.SKU{Name: name, CPUs: 4, MemoryGiB: 16, Zones: allZones, Capabilities: map[string]string{}}
	for _, capability := range capabilities {
		key, setting, _ := strings.Cut(capability, "=")
		s.Capabilities[key] = setting
	}
	return s
}

func (w *world) setSource(properties string) {
	w.Helper()
	w.must(w.azure.AddPool(azurefake.Source{Name: "work", Size: d4, Zones: allZones[:2], Count: 2, Max: 5, Properties: properties}))
}

// restart gives a provider that remembers nothing.
func (w *world) restart() {
	w.Helper()
	p, err := New(w.Context(), w.capacity, func(operation string, err error) {
		w.observed = append(w.observed, strings.TrimSpace(operation+" "+string(causeOf(err))))
	})
	w.must(err)
	p.(*provider).now = func() time.Time { return w.clock }
	w.Provider = p
}

func (w *world) pass(d time.Duration) { w.clock = w.clock.Add(d) }

// checkCalls holds every test to the rules that no call may break.
func (w *world) checkCalls() {
	allowed := append(roleActions(w.T), azurefake.SignIn)
	for _, call := range w.azure.Calls() {
		for _, action := range call.Actions {
			if !slices.Contains(allowed, action) {
				w.Errorf("the role does not allow %s: %s %s", action, call.Method, call.Path)
			}
		}
		if call.Method == "PUT" && call.IfNoneMatch != "*" || call.Method == "DELETE" && (call.IfMatch == "" || call.IfMatch == "*") {
			w.Errorf("%s %s had no precondition", call.Method, call.Path)
		}
		if call.Method != "GET" && strings.HasSuffix(call.Path, "/work") {
			w.Errorf("%s on the user's pool", call.Method)
		}
	}
}

func (w *world) calls(action string) []azurefake.Call {
	return slices.DeleteFunc(w.azure.Calls(), func(call azurefake.Call) bool { return call.Actions[0] != action })
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) ensure(pool cloud.Pool) cloud.Group {
	w.Helper()
	group, err := w.Ensure(w.Context(), pool)
	w.must(err)
	return group
}

func (w *world) ensureError(pool cloud.Pool) error {
	_, err := w.Ensure(w.Context(), pool)
	return err
}

// groups reads them as on the caller's next turn.
func (w *world) groups() []cloud.Group {
	w.Helper()
	w.pass(3 * time.Second)
	groups, err := w.Groups(w.Context())
	w.must(err)
	return groups
}

func (w *world) onlyGroup() cloud.Group {
	w.Helper()
	groups := w.groups()
	if len(groups) != 1 {
		w.Fatalf("got the groups %+v, want one", groups)
	}
	return groups[0]
}

func (w *world) template() cloud.Template {
	w.Helper()
	template, err := w.Template(w.Context(), "work")
	w.must(err)
	return template
}

func (w *world) fails(err error, cause cloud.Cause, text string) cloud.Error {
	w.Helper()
	classified, ok := errors.AsType[*cloud.Error](err)
	if !ok || classified == nil || classified.Cause != cause || !strings.Contains(classified.Message, text) {
		w.Fatalf("got %#v, want %s with %q", err, cause, text)
	}
	return *classified
}

func equal[T any](w *world, what string, got, want T) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
