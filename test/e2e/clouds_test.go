package e2e_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

const (
	sourceGroup    = "general"
	azureSpotTaint = "kubernetes.azure.com/scalesetpriority"
)

// standIn is a cloud with one group of one type, in one zone.
type standIn interface {
	groupAPI
	// settings gives the controller's capacity settings, and its environment.
	settings() (string, []string)
	// choices are the two types that the controller should try, in order.
	choices() [2]string
	// added lists the types of the groups beside the source, ready or not.
	added() []string
	runOut(instanceType string)
	// stall makes creation take for ever, or ends that.
	stall(on bool)
	denyCreation() (action string)
}

func eachCloud(t *testing.T, test func(w *world, cloud standIn, configuration string)) {
	t.Helper()
	t.Parallel()
	for name, start := range map[string]func(*world) standIn{"AWS": startAWS, "Azure": startAzure} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{})
			cloud := start(w)
			test(w, cloud, w.useCloud(cloud))
		})
	}
}

// useCloud starts an autoscaler on a cloud, and gives the controller's configuration for it.
func (w *world) useCloud(cloud standIn) string {
	w.startScaler(cloud)
	settings, env := cloud.settings()
	w.env = env
	return modeAnnotated + "capacity: {unusedTime: 10s, sourceGroups: [" + sourceGroup + "], " + settings + "}\n"
}

func (w *world) twoAnnotatedReplicas() *lab.Tracker {
	w.Helper()
	w.create(spread(deployment("web", 2, fixture.Tolerate(azureSpotTaint)), "instance-type"))
	return w.ready("web", 2)
}

func TestAGroupIsCreatedUsedAndDeleted(t *testing.T) {
	eachCloud(t, func(w *world, cloud standIn, configuration string) {
		web := w.twoAnnotatedReplicas()
		w.startController(configuration)
		w.ends("web", v1alpha1.PhaseSucceeded)
		w.stands("web", instanceType, 1, 1)
		w.holdsFor("web", 2*unneededTime)
		w.expectList("the groups added", cloud.added(), []string{cloud.choices()[0]})
		w.expect("fewest Ready", web.FewestReady(), 2)

		// The settings that allowed the group are not needed to take it back.
		w.controller.Kill()
		w.startController(regexp.MustCompile(`(sourceGroups|instanceTypes): \[.*?], `).ReplaceAllString(configuration, ""))
		w.kubectl("delete", "deployment/web")
		w.until("the group to be deleted", func() bool { return len(cloud.added()) == 0 })
		w.expect("groups left", len(cloud.groups()), 1)
	})
}

func TestAPoolThatIsOutOfCapacityRestsAndTheNextIsTried(t *testing.T) {
	eachCloud(t, func(w *world, cloud standIn, configuration string) {
		cloud.runOut(cloud.choices()[0])
		web := w.twoAnnotatedReplicas()
		w.startController(configuration)
		w.ends("web", v1alpha1.PhaseFailed)
		w.stands("web", instanceType, 1, 1)
		w.until("only the second choice to have a group", func() bool { return slices.Equal(cloud.added(), []string{cloud.choices()[1]}) })
		w.expect("fewest Ready", web.FewestReady(), 2)

		w.kubectl("delete", "deployment/web")
		w.until("the group to be deleted", func() bool { return len(cloud.added()) == 0 })
	})
}

func TestAControllerKilledDuringCreationMakesNoSecondGroup(t *testing.T) {
	eachCloud(t, func(w *world, cloud standIn, configuration string) {
		cloud.stall(true)
		web := w.twoAnnotatedReplicas()
		w.startController(configuration)
		w.until("the creation to begin", func() bool { return len(cloud.added()) > 0 })
		w.controller.Kill()
		w.startController(configuration)
		time.Sleep(quiet)
		cloud.stall(false)

		w.ends("web", v1alpha1.PhaseSucceeded)
		w.stands("web", instanceType, 1, 1)
		w.expectList("the groups added", cloud.added(), []string{cloud.choices()[0]})
		w.expect("fewest Ready", web.FewestReady(), 2)
		w.leftNothing()

		w.kubectl("delete", "deployment/web")
		w.until("the group to be deleted", func() bool { return len(cloud.added()) == 0 })
	})
}

func TestAMissingPermissionStopsTheRepairAndIsNamed(t *testing.T) {
	eachCloud(t, func(w *world, cloud standIn, configuration string) {
		action := cloud.denyCreation()
		web := w.twoAnnotatedReplicas()
		w.startController(configuration)
		if !w.ends("web", v1alpha1.PhaseFailed).Blocked {
			w.Error("another pool would be tried")
		}
		w.tells("web", "RepairFailed", action)
		w.expect("pods created", web.Created(), 0)
	})
}

func TestAPodThatDoesNotTolerateAzureSpotIsNotSentThere(t *testing.T) {
	w := newWorld(t, lab.Options{})
	cloud := startAzure(w)
	configuration := w.useCloud(cloud)
	w.create(spread(deployment("web", 2), "instance-type"))
	w.ready("web", 2)
	w.startController(configuration + "settleTime: 5s\n")
	w.tells("web", "NotEnoughDomains", azureSpotTaint)
	w.expect("groups added", len(cloud.added()), 0)
}

type awsStandIn struct{ *awsfake.Server }

const awsZone = "us-east-1a"

func startAWS(w *world) standIn {
	server := awsfake.Start("us-east-1", "lab")
	w.Cleanup(server.Close)
	// A larger size of the source's family and a type of another architecture are cheaper, and both are wrong.
	for name, price := range map[string]float64{"m5.large": 0.04, "m5.xlarge": 0.02, "c5.large": 0.03, "r5.large": 0.05, "r6i.large": 0.9} {
		server.AddInstanceTypes(awsfake.InstanceType{Name: name, CPUs: 2, MemoryMiB: 8192, Prices: map[string]float64{awsZone: price}})
	}
	server.AddInstanceTypes(awsfake.InstanceType{Name: "c7g.large", Architecture: "arm64", CPUs: 2, MemoryMiB: 4096, Prices: map[string]float64{awsZone: 0.01}})
	server.AddSource(awsfake.Source{Name: sourceGroup, InstanceTypes: []string{"m5.large"}, Zones: []string{awsZone}, Spot: true})
	return awsStandIn{server}
}

func (s awsStandIn) settings() (string, []string) {
	return `instanceTypes: ["*"], maxHourlyPrice: 0.1, aws: {region: us-east-1, cluster: lab}`, s.Env()
}

func (awsStandIn) choices() [2]string { return [2]string{"c5.large", "r5.large"} }

func (s awsStandIn) groups() (groups []nodeGroup) {
	for _, g := range s.Groups() {
		if g.Ready {
			groups = append(groups, nodeGroup{g.AutoscalerName, g.Labels, g.Taints})
		}
	}
	return groups
}

func (s awsStandIn) added() (types []string) {
	for _, g := range s.Groups() {
		if !g.Seeded {
			types = append(types, g.InstanceType)
		}
	}
	return types
}

func (s awsStandIn) resize(name string, size int) error {
	running, err := s.SetSize(name, size)
	if err == nil && running < size {
		// cluster-autoscaler gives up on the instance that did not come.
		_, err = s.SetSize(name, running)
		err = errors.Join(err, errors.New(awsfake.NoCapacity))
	}
	return err
}

func (s awsStandIn) runOut(name string) { s.SetOutOfCapacity(name, awsZone, true) }

func (s awsStandIn) stall(on bool) {
	if s.SetCreationTime(0); on {
		s.SetCreationTime(time.Hour)
	}
}

func (s awsStandIn) denyCreation() string {
	s.Deny("eks:CreateNodegroup")
	return "eks:CreateNodegroup"
}

type azureStandIn struct{ *azurefake.Server }

func startAzure(w *world) standIn {
	if runtime.GOOS != "linux" {
		w.Skip("SKIPPED: only on Linux can the controller be told to trust the Azure stand-in's certificate")
	}
	server, err := azurefake.Start()
	w.must(err)
	w.Cleanup(server.Close)
	zones := []string{azurefake.Zone1}
	for name, gib := range map[string]int{"Standard_D2s_v5": 8, "Standard_F2s_v2": 4, "Standard_E2s_v5": 16} {
		server.AddSKUs(azurefake.SKU{Name: name, CPUs: 2, MemoryGiB: gib, Zones: zones})
	}
	w.must(server.AddPool(azurefake.Source{Name: sourceGroup, Size: "Standard_D2s_v5", Zones: zones, Max: 10}))
	return azureStandIn{server}
}

func (s azureStandIn) settings() (string, []string) {
	cluster, _ := json.Marshal(s.Configuration())
	return `instanceTypes: ["Standard_*"], azure: ` + string(cluster), s.Env()
}

func (azureStandIn) choices() [2]string { return [2]string{"Standard_F2s_v2", "Standard_E2s_v5"} }

func (s azureStandIn) groups() (groups []nodeGroup) {
	for _, pool := range s.Pools() {
		if pool.Ready {
			groups = append(groups, nodeGroup{pool.ScaleSet, pool.Labels, pool.Taints})
		}
	}
	return groups
}

func (s azureStandIn) added() (types []string) {
	for _, pool := range s.Pools() {
		if pool.Name != sourceGroup {
			types = append(types, pool.Size)
		}
	}
	return types
}

func (s azureStandIn) resize(name string, size int) error {
	for _, pool := range s.Pools() {
		if pool.ScaleSet == name {
			return s.SetCount(pool.Name, size)
		}
	}
	return errors.New("no pool has the scale set " + name)
}

// runOut leaves no trace on the agent pool, so that only the autoscaler tells of it.
func (s azureStandIn) runOut(name string) {
	s.SetShortage(name, azurefake.Zone1, azurefake.AtLaunchUnreported)
}

func (s azureStandIn) stall(on bool) {
	if s.SetCreationTime(time.Hour); !on {
		s.SetCreationTime(0)
		s.Finish()
	}
}

func (s azureStandIn) denyCreation() string {
	s.Deny(azurefake.WritePool)
	return azurefake.WritePool
}
