// Package quota tells a launch that an account's quota forbade from one that the cloud had no machine for.
package quota

import "regexp"

var wording = regexp.MustCompile(`(?i)quota|VcpuLimitExceeded|vCPU limit|MaxSpotInstanceCountExceeded|Max spot instance count`)

// Exceeded goes by the error texts of AWS, Azure and Google Cloud, which autoscalers pass on.
func Exceeded(message string) bool { return wording.MatchString(message) }
