package awsfake

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

const mostTags = 50

// scalingGroupName is printable ASCII other than the colon.
var scalingGroupName = regexp.MustCompile(`^[!-9;-~]{1,255}$`)

type tag struct {
	Key, Value        string
	PropagateAtLaunch bool
}

type scalingGroup struct {
	name string
	// nodegroup is nil for a self-managed group.
	nodegroup                  *nodegroup
	created, deleted           time.Time
	min, max, desired, running int
	types, subnets             []string
	hooks, targetGroups        []string
	template                   *templateRef
	spot, weighted, seeded     bool
	tags                       map[string]tag
	// activities has the newest first.
	activities []element
}

func (g *scalingGroup) setTag(key, value string) { g.tags[key] = tag{Key: key, Value: value} }

func (g *scalingGroup) record(description, status, message string) {
	g.activities = slices.Insert(g.activities, 0, nest("member",
		text("ActivityId", len(g.activities)), text("AutoScalingGroupName", g.name), text("Description", description),
		text("StartTime", timestamp(time.Now())), text("StatusCode", status), optional("StatusMessage", message)))
}

func (g *scalingGroup) encode() element {
	var tags, instances, overrides []element
	for _, t := range sorted(g.tags) {
		tags = append(tags, nest("member", text("Key", t.Key), text("Value", t.Value), text("PropagateAtLaunch", t.PropagateAtLaunch)))
	}
	for i := range g.running {
		instances = append(instances, nest("member", text("InstanceId", fmt.Sprintf("i-%017d", i)), text("LifecycleState", "InService")))
	}
	for _, name := range g.types {
		overrides = append(overrides, nest("member", text("InstanceType", name), when(g.weighted, text("WeightedCapacity", 2))))
	}
	launch := text("LaunchConfigurationName", g.name)
	if t := g.template; t != nil {
		launch = nest("MixedInstancesPolicy", nest("LaunchTemplate", nest("Overrides", overrides...),
			nest("LaunchTemplateSpecification", text("LaunchTemplateId", t.ID), text("LaunchTemplateName", t.Name), text("Version", t.Version))))
	}
	return nest("member", text("AutoScalingGroupName", g.name), text("CreatedTime", timestamp(g.created)), launch,
		text("MinSize", g.min), text("MaxSize", g.max), text("DesiredCapacity", g.desired), text("HealthCheckType", "EC2"),
		text("VPCZoneIdentifier", strings.Join(g.subnets, ",")), nest("Tags", tags...), nest("Instances", instances...),
		texts("TargetGroupARNs", "member", g.targetGroups...), nest("LoadBalancerNames"), when(!g.deleted.IsZero(), text("Status", "Delete in progress")))
}

func (g *scalingGroup) matches(f form) bool {
	for i, name := range f.list("Filters.member.%d.Name") {
		values := f.list(fmt.Sprintf("Filters.member.%d.Values.member.%%d", i+1))
		if !slices.ContainsFunc(sorted(g.tags), func(t tag) bool {
			return name == "tag-key" && slices.Contains(values, t.Key) || name == "tag:"+t.Key && slices.Contains(values, t.Value)
		}) {
			return false
		}
	}
	names := f.list("AutoScalingGroupNames.member.%d")
	return names == nil || slices.Contains(names, g.name)
}

func (s *Server) describeScalingGroups(f form) (reply, *refusal) {
	var items []element
	for _, g := range sorted(s.scalingGroups) {
		if g.matches(f) {
			items = append(items, g.encode())
		}
	}
	items, next, refused := page(s, items, paging{1, 100, 50}, f.Get("MaxRecords"), f.Get("NextToken"))
	return replyQuery(f, nest("AutoScalingGroups", items...), optional("NextToken", next)), refused
}

func (s *Server) describeActivities(f form) (reply, *refusal) {
	var items []element
	if g := s.scalingGroups[f.Get("AutoScalingGroupName")]; g != nil {
		items = g.activities
	}
	items, next, refused := page(s, items, paging{1, 100, 100}, f.Get("MaxRecords"), f.Get("NextToken"))
	return replyQuery(f, nest("Activities", items...), optional("NextToken", next)), refused
}

func (s *Server) scalingGroup(name string) (*scalingGroup, *refusal) {
	if g := s.scalingGroups[name]; g != nil {
		return g, nil
	}
	return nil, bad("ValidationError", "AutoScalingGroup name not found - %s", name)
}

func (s *Server) describeHooks(f form) (reply, *refusal) {
	g, refused := s.scalingGroup(f.Get("AutoScalingGroupName"))
	if refused != nil {
		return nil, refused
	}
	var items []element
	for _, name := range g.hooks {
		items = append(items, nest("member", text("LifecycleHookName", name), text("LifecycleTransition", "autoscaling:EC2_INSTANCE_TERMINATING")))
	}
	return replyQuery(f, nest("LifecycleHooks", items...)), nil
}

func (s *Server) createScalingGroup(f form) (reply, *refusal) {
	const policy = "MixedInstancesPolicy."
	const spec = policy + "LaunchTemplate.LaunchTemplateSpecification."
	g := &scalingGroup{
		name: f.Get("AutoScalingGroupName"), created: time.Now(),
		min: f.number("MinSize"), max: f.number("MaxSize"), desired: f.number("DesiredCapacity"), running: f.number("DesiredCapacity"),
		types: f.list(policy + "LaunchTemplate.Overrides.member.%d.InstanceType"), subnets: strings.Split(f.Get("VPCZoneIdentifier"), ","),
		hooks: f.list("LifecycleHookSpecificationList.member.%d.LifecycleHookName"), targetGroups: f.list("TargetGroupARNs.member.%d"),
		template: &templateRef{ID: f.Get(spec + "LaunchTemplateId"), Name: f.Get(spec + "LaunchTemplateName"), Version: f.Get(spec + "Version")},
		spot:     f.Get(policy+"InstancesDistribution.OnDemandPercentageAboveBaseCapacity") == "0" && f.number(policy+"InstancesDistribution.OnDemandBaseCapacity") == 0,
	}
	template := s.templates[g.template.ID]
	switch {
	case !scalingGroupName.MatchString(g.name):
		return nil, bad("ValidationError", "The group name is not valid.")
	case s.scalingGroups[g.name] != nil:
		return nil, bad("AlreadyExists", "AutoScalingGroup by this name already exists - A group with the name %s already exists", g.name)
	case len(s.scalingGroups) >= s.groupQuota:
		return nil, bad("LimitExceeded", "You may not create more than %d Auto Scaling groups.", s.groupQuota)
	case g.min > g.desired || g.desired > g.max:
		return nil, bad("ValidationError", "Desired capacity must be between the min size and the max size.")
	case template == nil || g.template.Name != "" || f.Has("LaunchTemplate.LaunchTemplateId") || f.Has("LaunchConfigurationName"):
		return nil, bad("ValidationError", "Valid requests must name one launch template, by either its ID or its name.")
	case template.Spot:
		return nil, bad("InvalidQueryParameter", "Incompatible launch template: You cannot use a launch template that is set to request Spot Instances with a mixed instances policy.")
	case len(g.types) > 40 || s.unknown(g.types, g.subnets) != "":
		return nil, bad("ValidationError", "The instance types or subnets are not valid.")
	case s.denied["ec2:RunInstances"] || s.denied["iam:PassRole"]:
		return nil, &refusal{http.StatusForbidden, "AccessDenied", "You are not authorized to use launch template: " + g.template.ID}
	}
	if refused := g.addTags(f); refused != nil {
		return nil, refused
	}
	s.scalingGroups[g.name] = g
	return replyQuery(f), nil
}

// unknown gives an instance type or a subnet that does not exist, or is empty.
func (s *Server) unknown(types, subnets []string) string {
	for _, name := range types {
		if _, ok := s.types[name]; !ok {
			return "instance type " + name
		}
	}
	for _, id := range subnets {
		if s.subnets[id] == "" {
			return "subnet " + id
		}
	}
	return ""
}

// addTags adds all of a request's tags, or none.
func (g *scalingGroup) addTags(f form) *refusal {
	tags := map[string]tag{}
	maps.Copy(tags, g.tags)
	for i, key := range f.list("Tags.member.%d.Key") {
		member := fmt.Sprintf("Tags.member.%d.", i+1)
		tags[key] = tag{Key: key, Value: f.Get(member + "Value"), PropagateAtLaunch: f.Get(member+"PropagateAtLaunch") == "true"}
		if !validTag(key, tags[key].Value) || f.Has(member+"ResourceId") && f.Get(member+"ResourceId") != g.name {
			return bad("ValidationError", "The tag %s is not valid.", key)
		}
	}
	if len(tags) > mostTags {
		return bad("LimitExceeded", "A group may have %d tags.", mostTags)
	}
	g.tags = tags
	return nil
}

func validTag(key, value string) bool {
	return key != "" && len(key) <= 128 && len(value) <= 256 && !strings.HasPrefix(key, "aws:")
}

func (s *Server) tagScalingGroup(f form) (reply, *refusal) {
	g, refused := s.scalingGroup(f.Get("Tags.member.1.ResourceId"))
	if refused != nil {
		return nil, refused
	}
	return replyQuery(f), g.addTags(f)
}

func (s *Server) deleteScalingGroup(f form) (reply, *refusal) {
	g, refused := s.scalingGroup(f.Get("AutoScalingGroupName"))
	if refused != nil {
		return nil, refused
	}
	if g.running > 0 && f.Get("ForceDelete") != "true" {
		return nil, bad("ResourceInUse", "You cannot delete an AutoScalingGroup while there are instances or pending Spot instance request(s) still in the group.")
	}
	g.deleted = time.Now()
	return replyQuery(f), nil
}
