// Package lab runs a real Kubernetes control plane on loopback, with no Docker
// and no cloud: etcd, kube-apiserver, kube-controller-manager, kube-scheduler,
// KWOK in place of the kubelets and, if asked, Karpenter with its KWOK provider.
//
// It needs only Go, on Linux or macOS. The first Start builds the programs from
// the module in the programs folder, which takes minutes; later ones reuse them.
// Helm and descheduler are built in the same way, from the folders of their names.
// Two environment variables change that:
//
//	ELBOWROOM_LAB_CACHE  where built programs are kept (default: the user's cache folder)
//	ELBOWROOM_LAB_BIN    a folder of ready programs, used instead of building
//
// The package does not import testing, because the demo runs on it too.
package lab
