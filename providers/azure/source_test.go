package azure

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

func TestTemplateIsWhatTheNodesGet(t *testing.T) {
	for _, kind := range []string{`"mode":"System"`, `"scaleSetPriority":"Spot"`} {
		w := newWorld(t)
		w.setSource(`{` + kind + `,"vmSize":"standard_d4s_v5","maxPods":30,"nodeLabels":{"team":"web"},"nodeTaints":["team=web:NoSchedule","bare:NoExecute"]}`)
		template := w.template()
		equal(w, "zones", template.Zones, allZones[:2])
		equal(w, "pods", template.Pods, 30)
		equal(w, "taints", template.Taints, []corev1.Taint{
			{Key: "team", Value: "web", Effect: "NoSchedule"}, {Key: "bare", Effect: "NoExecute"},
			{Key: "kubernetes.azure.com/scalesetpriority", Value: "spot", Effect: "NoSchedule"},
		})

		w.ensure(wanted)
		clone := w.azure.Pools()[0]
		for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, corev1.LabelArchStable, "agentpool", "kubernetes.azure.com/agentpool"} {
			delete(clone.Labels, key)
		}
		equal(w, "the nodes' labels", clone.Labels, template.Labels)
		equal(w, "the nodes' taints", clone.Taints, template.Taints)
	}
}

func TestWhichSizesASourceCanRun(t *testing.T) {
	const ephemeral, disk = "EphemeralOSDiskSupported=True ", `"osDiskType":"Ephemeral","osDiskSizeGB":128`
	const placed = ephemeral + "SupportedEphemeralOSDiskPlacements="
	// The source's size, one that fits and one that does not are each given by their capabilities.
	for name, test := range map[string]struct{ properties, source, fit, unfit string }{
		"small":           {unfit: "vCPUsAvailable=1"},
		"little memory":   {unfit: "MemoryGB=1"},
		"arm":             {source: "CpuArchitectureType=Arm64", fit: "CpuArchitectureType=Arm64"},
		"no GPU":          {unfit: "GPUs=1"},
		"GPU":             {source: "GPUs=1", fit: "GPUs=2"},
		"generation":      {fit: "HyperVGenerations=V2", unfit: "HyperVGenerations=V1"},
		"old generation":  {source: "HyperVGenerations=V1", unfit: "HyperVGenerations=V2"},
		"confidential":    {source: "ConfidentialComputingType=SNP", fit: "ConfidentialComputingType=SNP"},
		"premium":         {unfit: "PremiumIO=False"},
		"cache disk":      {properties: disk, fit: ephemeral + "CachedDiskBytes=137438953472", unfit: ephemeral + "CachedDiskBytes=107374182400"},
		"temporary disk":  {properties: disk, fit: ephemeral + "MaxResourceVolumeMB=153600", unfit: "MaxResourceVolumeMB=153600"},
		"NVMe disk":       {properties: disk, fit: placed + "NvmeDisk NvmeDiskSizeInMiB=225280", unfit: placed + "CacheDisk NvmeDiskSizeInMiB=225280"},
		"kubelet disk":    {properties: `"kubeletDiskType":"Temporary"`, fit: "MaxResourceVolumeMB=1024"},
		"host encryption": {properties: `"enableEncryptionAtHost":true`, fit: "EncryptionAtHostSupported=True"},
		"trusted launch":  {properties: `"securityProfile":{"enableVTPM":true}`, unfit: "TrustedLaunchDisabled=True"},
		"Ultra disks":     {properties: `"enableUltraSSD":true`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			fit, unfit := sku("Fit", strings.Fields(test.fit)...), sku("Unfit", strings.Fields(test.unfit)...)
			fit.UltraZones, unfit.UltraZones = allZones[:2], allZones[1:]
			w.azure.AddSKUs(sku("Source", strings.Fields(test.source)...), fit, unfit)
			w.setSource(`{` + strings.TrimPrefix(test.properties+`,"vmSize":"Source"}`, ","))
			if types := w.template().InstanceTypes; !slices.Contains(types, "Fit") || slices.Contains(types, "Unfit") {
				t.Errorf("got %v", types)
			}
			w.fails(w.ensureError(cloud.Pool{Source: "work", InstanceType: "Unfit", Zone: azurefake.Zone1}), cloud.Unsupported, "it needs")
			w.ensure(cloud.Pool{Source: "work", InstanceType: "Fit", Zone: azurefake.Zone1})
		})
	}
}

func TestSourcesThatAreRefused(t *testing.T) {
	tags := map[string]string{}
	for i := range 48 {
		tags["t"+strconv.Itoa(i)] = "x"
	}
	manyTags, _ := json.Marshal(tags)
	for text, properties := range map[string]string{
		"only Linux":           `{"osType":"Windows"}`,
		"not a scale set":      `{"type":"VirtualMachines"}`,
		"mode is Gateway":      `{"mode":"Gateway"}`,
		"KataVmIsolation":      `{"workloadRuntime":"KataVmIsolation"}`,
		"GPU instance profile": `{"gpuInstanceProfile":"MIG1g"}`,
		"dedicated hosts":      `{"hostGroupID":"/hostGroups/own"}`,
		"tags":                 `{"tags":` + string(manyTags) + `}`,
		"Standard_Gone":        `{"vmSize":"Standard_Gone"}`,
	} {
		t.Run(text, func(t *testing.T) {
			w := newWorld(t)
			w.setSource(properties)
			_, err := w.Template(t.Context(), "work")
			w.fails(err, cloud.Unsupported, text)
			w.fails(w.ensureError(wanted), cloud.Unsupported, text)
			equal(w, "writes", len(w.calls(azurefake.WritePool)), 0)
		})
	}
}

func TestOnlyNamedSourcesAreCloned(t *testing.T) {
	w := newWorld(t)
	clone := w.ensure(wanted).Name
	w.capacity.SourceGroups = []string{"absent", clone}
	w.restart()
	for source, text := range map[string]string{"work": "not in capacity.sourceGroups", "absent": "no such pool", clone: "a clone itself"} {
		w.fails(w.ensureError(cloud.Pool{Source: source, InstanceType: f4, Zone: wanted.Zone}), cloud.Unsupported, text)
	}
}

func TestSourceWithoutZones(t *testing.T) {
	w := newWorld(t)
	w.setSource(`{"availabilityZones":[]}`)
	equal(w, "zones", w.template().Zones, []string{"0"})
	pool := cloud.Pool{Source: "work", InstanceType: e4, Zone: "0"}
	w.ensure(pool)
	equal(w, "pool", w.onlyGroup().Pool, pool)
	equal(w, "the nodes' zone", w.azure.Pools()[0].Zone, azurefake.NoZone)
}

func TestWhatACloneCopies(t *testing.T) {
	const copied = `"orchestratorVersion":"1.34","osType":"Linux","osSKU":"AzureLinux","osDiskType":"Managed","osDiskSizeGB":64,"kubeletDiskType":"OS",
		"kubeletConfig":{"podMaxPids":99},"linuxOSConfig":{"swapFileSizeMB":10},"messageOfTheDay":"aGk=","maxPods":30,"workloadRuntime":"OCIContainer",
		"gpuProfile":{"driver":"None"},"enableFIPS":true,"enableEncryptionAtHost":true,"securityProfile":{"enableSecureBoot":true},
		"vnetSubnetID":"/subnets/nodes","podSubnetID":"/subnets/pods","podIPAllocationMode":"StaticBlock","localDNSProfile":{"mode":"Required"},
		"networkProfile":{"allowedHostPorts":[{"portStart":53}]},"enableNodePublicIP":true,"nodeLabels":{"team":"web"},"nodeTaints":["a=b:NoSchedule"],`
	w := newWorld(t)
	w.azure.AddSKUs(sku("Encrypting", "EncryptionAtHostSupported=True"))
	w.setSource(`{` + copied + `"tags":{"cost":"42","aks-managed-poolName":"work","Elbowroom-Owner":"other"},"scaleSetPriority":"Spot","spotMaxPrice":0.5,
		"scaleSetEvictionPolicy":"Deallocate","scaleDownMode":"Deallocate","minCount":2,"upgradeSettings":{"maxSurge":"10%"},
		"capacityReservationGroupID":"/reserved","proximityPlacementGroupID":"/near","creationData":{"sourceResourceId":"/snapshot"}}`)
	w.ensure(cloud.Pool{Source: "work", InstanceType: "Encrypting", Zone: azurefake.Zone2})

	var got struct{ Properties map[string]json.RawMessage }
	var want map[string]json.RawMessage
	w.must(json.Unmarshal([]byte(w.calls(azurefake.WritePool)[0].Body), &got))
	w.must(json.Unmarshal([]byte(`{`+copied+`"vmSize":"Encrypting","availabilityZones":["2"],"type":"VirtualMachineScaleSets","mode":"User",
		"scaleSetPriority":"Spot","scaleSetEvictionPolicy":"Delete","scaleDownMode":"Delete","spotMaxPrice":-1,
		"enableAutoScaling":true,"count":0,"minCount":0,"maxCount":7,
		"tags":{"cost":"42","elbowroom-created":"2026-01-02T03:04:05Z","elbowroom-owner":"lab/lab","elbowroom-source":"work"}}`), &want))
	equal(w, "properties", slices.Sorted(maps.Keys(got.Properties)), slices.Sorted(maps.Keys(want)))
	for key := range want {
		equal(w, key, string(got.Properties[key]), string(want[key]))
	}
}
