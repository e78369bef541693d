package cloud

import "regexp"

var quotaWording = regexp.MustCompile(`(?i)quota|VcpuLimitExceeded|vCPU limit|MaxSpotInstanceCountExceeded|Max spot instance count`)

// QuotaExceeded goes by the error texts of AWS, Azure and Google Cloud, which autoscalers pass on.
func QuotaExceeded(message string) bool { return quotaWording.MatchString(message) }
