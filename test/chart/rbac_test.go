package chart_test

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/elbowroom/elbowroom/test/chart"
)

// grants lists what the roles of a name allow, as "VERB RESOURCE[=NAME][ here]", where here is the release's namespace.
// It leaves out the reads of what is no secret.
func grants(t *testing.T, objects chart.Objects, name string) []string {
	t.Helper()
	var all []string
	add := func(rules []rbacv1.PolicyRule, scope string) {
		for _, rule := range rules {
			only := ""
			if len(rule.ResourceNames) > 0 {
				only = "=" + strings.Join(rule.ResourceNames, ",")
			}
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if !slices.Contains([]string{"get", "list", "watch"}, verb) || slices.Contains([]string{"secrets", "configmaps", "*"}, resource) {
						all = append(all, verb+" "+resource+only+scope)
					}
				}
			}
		}
	}
	add(get[rbacv1.ClusterRole](t, objects, "ClusterRole", name).Rules, "")
	if objects.Find("Role", name) != nil {
		role := get[rbacv1.Role](t, objects, "Role", name)
		equal(t, "the Role's namespace", role.Namespace, chart.Namespace)
		add(role.Rules, " here")
	}
	slices.Sort(all)
	return all
}

func sorted(lists ...[]string) []string { return slices.Sorted(slices.Values(slices.Concat(lists...))) }

func TestPermissionsGrowWithWhatIsEnabled(t *testing.T) {
	observes := []string{
		"create events", "patch events", "list configmaps=cluster-autoscaler-status", "watch configmaps=cluster-autoscaler-status",
		"create tokenreviews", "create subjectaccessreviews",
	}
	acts := sorted(observes, []string{
		"create remediations", "delete remediations", "update remediations/status", "patch remediations/status",
		"patch pods", "delete pods", "create pods/eviction", "patch nodes", "patch nodepools", "delete nodepools",
		"patch mutatingwebhookconfigurations=elbowroom",
		"create pods here", "create leases here", "update leases=elbowroom here",
	})
	issues := sorted(acts, []string{
		"get secrets=elbowroom-webhook here", "update secrets=elbowroom-webhook here",
	})
	for values, want := range map[string][]string{
		"config: {mode: observe, capacity: {instanceTypes: [m5.large], limitRaisePercent: 10}}": sorted(observes),
		"webhook: {certManager: {enabled: true}}":                                               acts,
		"config: {mode: annotated}":                                                             issues,
		"{config: {mode: all}, slack: {secretName: slack}}":                                     issues,
		"config: {capacity: {limitRaisePercent: 10}}":                                           issues,
		"config: {capacity: {instanceTypes: [m5.large], maxAddedPools: 0}}":                     issues,
		"config: {capacity: {instanceTypes: [m5.large]}}":                                       sorted(issues, []string{"create nodepools"}),
		"config: {capacity: {aws: {region: r, cluster: c}}}":                                    sorted(issues, []string{"patch configmaps=elbowroom-groups here"}),
	} {
		equal(t, values, grants(t, render(t, values), chart.Release), want)
	}
}

func TestTheHookMayOnlyTakeBack(t *testing.T) {
	equal(t, "whatever the settings", grants(t, render(t, ""), hookName), sorted([]string{
		"delete deployments=elbowroom here", "get configmaps=elbowroom-groups here", "delete mutatingwebhookconfigurations=elbowroom",
		"update remediations/status", "patch pods", "delete pods", "create pods/eviction", "patch nodes", "patch nodepools", "delete nodepools",
	}))
}

func TestOnlyAReadingRoleIsAggregated(t *testing.T) {
	objects := render(t, "")
	for _, object := range objects {
		for label := range object.GetLabels() {
			if strings.HasPrefix(label, rbacv1.GroupName+"/aggregate-to-") {
				equal(t, "the writes of "+object.GetName(), grants(t, objects, object.GetName()), nil)
			}
		}
	}
}
