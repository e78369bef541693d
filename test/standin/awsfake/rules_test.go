package awsfake

import (
	"net/http"
	"strings"
	"testing"
)

// A correct provider breaks none of these rules, so its tests cannot show that they are enforced.
func TestRulesAreEnforced(t *testing.T) {
	s := Start("r", "c")
	defer s.Close()
	s.AddInstanceTypes(InstanceType{Name: "m5.large"}, InstanceType{Name: "m6g.large", Architecture: "arm64"})
	s.AddSource(Source{Name: "own", SelfManaged: true, Size: 1, Zones: []string{"a"}, LaunchTemplate: &LaunchTemplate{InstanceType: "m5.large", Image: &Image{}}})

	const nodegroups, template = "/clusters/c/node-groups", `"launchTemplate": {"id": "lt-1", "version": "3"}`
	nodegroup := func(name, rest string) string {
		return `{"nodegroupName": "` + name + `", "nodeRole": "r", "subnets": ["subnet-a"], "scalingConfig": {"maxSize": 1}, ` + rest + `}`
	}
	const scaling = "Version=2011-01-01&AutoScalingGroupName="
	for _, c := range []struct{ path, body, code string }{
		{nodegroups, nodegroup("a", template+`, "clientRequestToken": "1"`), ""},
		{nodegroups, nodegroup("a", template+`, "clientRequestToken": "1"`), ""},
		{nodegroups, nodegroup("a", template+`, "clientRequestToken": "2"`), "ResourceInUseException"},
		{nodegroups + "/a/update-config", `{"instanceTypes": ["m5.large"]}`, "InvalidRequestException"},
		{nodegroups, nodegroup(strings.Repeat("b", 64), template), "InvalidParameterException"},
		{nodegroups, nodegroup("b", template+`, "diskSize": 20`), "InvalidParameterException"},
		{nodegroups, nodegroup("b", template+`, "instanceTypes": ["m5.large"]`), "InvalidParameterException"},
		{nodegroups, nodegroup("b", template+`, "amiType": "CUSTOM"`), "InvalidParameterException"},
		{nodegroups, nodegroup("b", `"launchTemplate": {"id": "lt-1", "name": "own", "version": "3"}`), "InvalidParameterException"},
		{nodegroups, nodegroup("b", `"amiType": "AL2_x86_64", "instanceTypes": ["m6g.large"]`), "InvalidParameterException"},
		{nodegroups, nodegroup("b", `"releaseVersion": "1.20.1-1"`), "InvalidParameterException"},
		{nodegroups, nodegroup("b", `"tags": {"aws:x": "y"}`), "InvalidParameterException"},
		{"/", scaling + "own&Action=CreateAutoScalingGroup", "AlreadyExists"},
		{"/", scaling + "own&Action=DeleteAutoScalingGroup", "ResourceInUse"},
		{"/", scaling + "own&Action=SetDesiredCapacity", "InvalidAction"},
		{"/", "Version=2016-11-15&Action=DescribeInstanceTypes&MaxResults=101", "InvalidParameterValue"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.http.URL+c.path, strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		response, err := s.http.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if calls := s.Calls(); calls[len(calls)-1].Error != c.code {
			t.Errorf("%s %s: got %q, want %q", c.path, c.body, calls[len(calls)-1].Error, c.code)
		}
	}
}
