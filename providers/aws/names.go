package aws

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

const (
	// namePrefix lets an IAM policy tell the clones by name.
	namePrefix = "elbowroom-"
	// longestName is the limit of EKS. Auto Scaling allows more.
	longestName = 63

	ownTagPrefix = "elbowroom.dev/"
	ownerTag     = ownTagPrefix + "owner"
	sourceTag    = ownTagPrefix + "source"
	typeTag      = ownTagPrefix + "instance-type"
	zoneTag      = ownTagPrefix + "zone"
)

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// name is the same for the same pool, so that AWS itself refuses a second group. It holds as
// much of the source's name as fits, for the patterns of cluster-autoscaler's priority expander.
// Changing it would disown the groups that exist.
func (p *provider) name(pool cloud.Pool) string {
	// Auto Scaling's names are shared by all clusters of a region.
	sum := sha256.Sum256([]byte(strings.Join([]string{p.cluster, pool.Source, pool.InstanceType, pool.Zone}, "\x00")))
	end := fmt.Sprintf("-%.20s-%.8s-%x", plain(pool.InstanceType), plain(strings.TrimLeft(strings.TrimPrefix(pool.Zone, p.region), "-")), sum[:4])
	start := namePrefix + plain(pool.Source)
	return start[:min(len(start), longestName-len(end))] + end
}

func plain(text string) string { return notInNames.ReplaceAllString(text, "-") }

func (p *provider) ownerTags(pool cloud.Pool) map[string]string {
	return map[string]string{ownerTag: p.cluster, sourceTag: pool.Source, typeTag: pool.InstanceType, zoneTag: pool.Zone}
}

// owns asks for the name as well as the tags, so that a user's copy of a clone stays the user's.
func (p *provider) owns(name string, tags map[string]string) (cloud.Pool, bool) {
	pool := cloud.Pool{Source: tags[sourceTag], InstanceType: tags[typeTag], Zone: tags[zoneTag]}
	return pool, tags[ownerTag] == p.cluster && name == p.name(pool)
}
