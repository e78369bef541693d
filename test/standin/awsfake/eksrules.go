package awsfake

import (
	"regexp"
	"slices"
	"strings"
)

var nodegroupName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// flaw, templateFlaw and imageFlaw say why EKS would refuse to create a node group, or are empty.
func (s *Server) flaw(n *nodegroupBody) string {
	for key, value := range n.Labels {
		if len(key) > 63 || value == "" || len(value) > 63 || strings.HasPrefix(key, "eks.amazonaws.com/") {
			return "The label " + key + " is not valid."
		}
	}
	for key, value := range n.Tags {
		if !validTag(key, value) {
			return "The tag " + key + " is not valid."
		}
	}
	switch unknown := s.unknown(n.InstanceTypes, n.Subnets); {
	case !nodegroupName.MatchString(n.Name):
		return "The node group name is not valid."
	case n.NodeRole == "" || len(n.Subnets) == 0:
		return "nodeRole and subnets are required."
	case n.Scaling == nil || n.Scaling.Max < 1 || n.Scaling.Min > n.Scaling.Desired || n.Scaling.Desired > n.Scaling.Max:
		return "The scaling configuration is not valid."
	case len(n.Tags) > mostTags || len(n.Taints) > 50 || len(n.InstanceTypes) > 20:
		return "There are too many tags, taints or instance types."
	case slices.ContainsFunc(n.Taints, func(t taint) bool { return kubernetesEffect(t.Effect) == "" }):
		return "A taint's effect is not valid."
	case unknown != "":
		return "There is no " + unknown + "."
	default:
		return ""
	}
}

func (s *Server) templateFlaw(n *nodegroupBody) string {
	if n.LaunchTemplate == nil {
		return ""
	}
	switch t := s.templates[n.LaunchTemplate.ID]; {
	case t == nil || n.LaunchTemplate.Name != "" || n.LaunchTemplate.Version != templateVersion:
		return "Name a launch template by either its ID or its name, with a version that exists."
	case n.DiskSize != nil || n.RemoteAccess != nil:
		return "Disk size and remote access must be specified within the launch template."
	case t.InstanceType != "" && len(n.InstanceTypes) > 0:
		return "Cannot specify instance types in launch template and API request."
	case t.Subnet != "" || t.Spot:
		return "The launch template must set neither a subnet nor a purchase option."
	case t.Image != nil && n.AMIType+n.Version+n.ReleaseVersion != "":
		return "You cannot specify an AMI type, version or release version with a custom image."
	default:
		return ""
	}
}

func (s *Server) imageFlaw(n *nodegroupBody) string {
	switch {
	case n.Version != "" && n.Version != Version, n.ReleaseVersion != "" && !strings.HasPrefix(n.ReleaseVersion, Version+"."):
		return "The version must be that of the cluster."
	case n.AMIType != "" && slices.ContainsFunc(n.InstanceTypes, func(name string) bool {
		return (s.types[name].Architecture == "arm64") != strings.Contains(n.AMIType, "ARM_64")
	}):
		return "The instance types do not suit the AMI type " + n.AMIType + "."
	default:
		return ""
	}
}
