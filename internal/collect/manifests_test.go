package collect

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const deploymentYAML = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: web:1
`

func fromManifest(text string) (*Manifest, error) {
	return FromManifests([]string{"-"}, strings.NewReader(text), "shop")
}

func mustReadManifest(t *testing.T, text string) *Inventory {
	t.Helper()
	inv, err := fromManifest(text)
	if err != nil {
		t.Fatal(err)
	}
	return &inv.Inventory
}

func withSpec(fields string) string {
	return strings.Replace(deploymentYAML, "spec:\n", "spec:\n  "+fields+"\n", 1)
}

func TestFromManifestsReadsHelmOutput(t *testing.T) {
	hook := func(name, hooks string) string {
		return strings.Replace(podYAML, "name: p", name+"\n  annotations: {helm.sh/hook: '"+hooks+"'}", 1) + "---\n"
	}
	inv := mustReadManifest(t, "---\n# Source: web/templates/off.yaml\n---\n"+hook("name: smoke", "test")+hook("generateName: migrate-", "pre-upgrade")+
		"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: web}\n---\n"+
		"apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: high, namespace: shop}\n---\n"+
		deploymentYAML+"---\n"+strings.Replace(deploymentYAML, "{name: web}", "{name: web, namespace: other}", 1))
	wantEqual(t, "the contents", contents(inv), "Deployment/other/web Deployment/shop/web Pod/shop/migrate-xxxxx PriorityClass/high")
}

func TestFromManifestsSkipsEmptyFilesInAFolder(t *testing.T) {
	inv, err := FromManifests([]string{folderWith(t, map[string]string{"off.yaml": "# off\n", "web.yaml": deploymentYAML})}, nil, "")
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the contents", contents(&inv.Inventory), "Deployment/default/web")
}

func TestFromManifestsAppliesDefaults(t *testing.T) {
	as := func(kind string) string { return strings.Replace(deploymentYAML, "Deployment", kind, 1) + "---\n" }
	inv := mustReadManifest(t, as("StatefulSet")+as("DaemonSet")+deploymentYAML+`        ports: [{containerPort: 80}]
        resources: {requests: {cpu: 100m}, limits: {cpu: 1}}
      initContainers: [{name: init, resources: {limits: {cpu: 200m}}}]
      resources: {limits: {cpu: 2, memory: 1Gi}}
      hostNetwork: true
`)
	spec := inv.Deployments[0].Spec
	wantEqual(t, "replicas", *spec.Replicas, 1)
	wantEqual(t, "the strategy", &spec.Strategy, parse[appsv1.DeploymentStrategy](t, "{type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}"))
	wantEqual(t, "the DaemonSet's strategy", &inv.DaemonSets[0].Spec.UpdateStrategy,
		parse[appsv1.DaemonSetUpdateStrategy](t, "{type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"))
	wantEqual(t, "the StatefulSet's strategy", &inv.StatefulSets[0].Spec.UpdateStrategy,
		parse[appsv1.StatefulSetUpdateStrategy](t, "{type: RollingUpdate, rollingUpdate: {partition: 0}}"))
	wantEqual(t, "the template", &spec.Template.Spec, parse[corev1.PodSpec](t, `
containers: [{name: web, ports: [{containerPort: 80, hostPort: 80, protocol: TCP}], resources: {requests: {cpu: 100m}, limits: {cpu: 1}}}]
initContainers: [{name: init, resources: {requests: {cpu: 200m}, limits: {cpu: 200m}}}]
resources: {requests: {cpu: 200m, memory: 1Gi}, limits: {cpu: 2, memory: 1Gi}}
hostNetwork: true
restartPolicy: Always
schedulerName: default-scheduler
terminationGracePeriodSeconds: 30
`))
}

func TestFromManifestsRecordsUnsetReplicas(t *testing.T) {
	for text, want := range map[string]string{deploymentYAML: "true", withSpec("replicas: 1"): "", withSpec("replicas: 0"): ""} {
		wantEqual(t, "the annotation", mustReadManifest(t, text).Deployments[0].Annotations[snapshot.AnnotationReplicasUnset], want)
	}
}

func TestFromManifestsNamesTheFault(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"---\n# nothing\n", "standard input: it is empty"},
		{"apiVersion: v1\nkind: List\nitems: []\n", "standard input: it is empty"},
		{testdata(t, "snapshot-format-1.yaml"), "this is a Snapshot, not a manifest"},
		{withSpec("replicas: {{ .Values.replicas }}"), "pass the output of `helm template`"},
		{withSpec(`replicas: "3"`), "Deployment web: spec.replicas: cannot be a string"},
		{withSpec("replicas: -1"), "spec.replicas is negative"},
		{withSpec("strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}"), "not both 0"},
		{withSpec("strategy: {type: Recreate, rollingUpdate: {}}"), "but the type is Recreate"},
		{withSpec("strategy: {type: BlueGreen}"), "not RollingUpdate or Recreate"},
		{strings.Replace(deploymentYAML, "apps/v1", "extensions/v1beta1", 1), "use apps/v1"},
		{strings.Replace(deploymentYAML, "selector:", "selectr:", 1), "line 1: Deployment web would be rejected: spec.selector is missing"},
		{strings.Replace(deploymentYAML, "{app: web}", "{app: api}", 1), "spec.selector (app=api) does not match the template's labels (app=web)"},
		{strings.Replace(deploymentYAML, "containers:", "container:", 1), "it has no containers"},
		{deploymentYAML + "        resources: {requests: {memory: 1GB}}\n", `containers.0.resources.requests.memory: "1GB" is not a quantity`},
		{deploymentYAML + "        resources: {requests: {cpu: 2}, limits: {cpu: 1}}\n", "container web requests 2 of cpu, above its limit of 1"},
		{deploymentYAML + "        resources: {limits: {cpu: -1}}\n", "a negative amount of cpu"},
		{deploymentYAML + "      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone}]\n", "whenUnsatisfiable"},
		{deploymentYAML + "      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}\n", "has no topologyKey"},
		{deploymentYAML + "      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: in}]}]}}}\n", "node affinity: "},
	} {
		_, err := fromManifest(test.text)
		wantError(t, err, test.want)
	}
}

func FuzzFromManifests(f *testing.F) {
	f.Add(withSpec("strategy: {rollingUpdate: {maxSurge: 1}}"))
	f.Add(testdata(f, "cluster.yaml"))
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := fromManifest(text)
		if err != nil {
			return
		}
		for _, d := range inv.Deployments {
			if d.Spec.Replicas == nil || d.Spec.Selector == nil || d.Namespace == "" {
				t.Errorf("Deployment %s lacks a field that the API server guarantees", d.Name)
			}
		}
	})
}
