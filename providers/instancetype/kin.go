package instancetype

import (
	"strings"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Akin lists AWS types that are sold wherever this one is: its larger sizes, and its size in the sister families.
func Akin(instanceType string) []string {
	family, size, ok := strings.Cut(instanceType, ".")
	if !ok || snapshot.IsUnknown(instanceType) || len(family) < 2 || !strings.ContainsAny(family[:1], "cmr") {
		return nil
	}
	types := UsualSizes(family)
	for _, class := range []string{"m", "r", "c"} {
		types = append(types, class+family[1:]+"."+size)
	}
	return types
}

// UsualSizes lists the sizes that nearly every AWS family has.
func UsualSizes(family string) []string {
	return lists.Map([]string{"large", "xlarge", "2xlarge", "4xlarge", "12xlarge"}, func(size string) string { return family + "." + size })
}
