package lab

import (
	"context"
	_ "embed"
	"strconv"
	"strings"
)

//go:embed stages.yaml
var stages string

// The words that the stages share with faults.go.
const (
	// probeDue, as the reason of ContainersReady, has KWOK judge a pod's readiness.
	probeDue = "ProbeDue"
	// neverReadyNode is the reason that KWOK leaves if the pod's node is at fault.
	neverReadyNode = "NeverReadyNode"
	// neverReadyAddress marks such a node. It is an address because a pod's
	// stage can see nothing else of its node.
	neverReadyAddress = "::1"
	// failedLabel hides a node from KWOK.
	failedLabel = "lab.elbowroom.dev/failed"
)

func (c *Cluster) startKWOK(context.Context) error {
	const stagesFile = "stages.yaml"
	filled := strings.NewReplacer(
		"${startDelay}", strconv.FormatInt(c.opts.PodStartDelay.Milliseconds(), 10),
		"${stopDelay}", strconv.FormatInt(c.opts.PodStopDelay.Milliseconds(), 10),
		"${probeDue}", probeDue,
		"${neverReadyNode}", neverReadyNode,
		"${neverReadyAddress}", neverReadyAddress,
	).Replace(stages)
	if err := c.writeFile(stagesFile, []byte(filled)); err != nil {
		return err
	}
	kubeconfig, err := c.KubeconfigFor(kwok, superusers)
	if err != nil {
		return err
	}
	_, err = c.runProgram(kwok, nil,
		"--kubeconfig="+kubeconfig,
		"--config="+c.path(stagesFile),
		"--manage-nodes-with-label-selector=!"+failedLabel,
		"--node-ip="+loopback,
		"--cidr="+podCIDR,
	)
	return err
}
