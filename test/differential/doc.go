// Package differential holds package fit to the lab's real kube-scheduler. It
// draws clusters and pods at random, and both must name exactly the same nodes
// as those on which each pod can run.
//
//	ELBOWROOM_DIFFERENTIAL_PAIRS  how many pairs of cluster and pod to judge (default: 300)
//	ELBOWROOM_DIFFERENTIAL_SEED   the seed of the first cluster; each next one adds 1 (default: 1)
//
// It leaves out preemption and nominated pods, volumes that are yet to be
// provisioned, and resource claims.
package differential
