package finding

import "github.com/elbowroom/elbowroom/api/v1alpha1"

// Drain is what emptying some nodes would do, beside the findings that block it.
type Drain struct {
	Nodes []string `json:"nodes"`
	// Held are those of them that are marked karpenter.sh/do-not-disrupt.
	Held []string `json:"held"`
	// Paused is set where a NodePool's disruption budgets allow no drift at present.
	Paused bool `json:"paused,omitempty"`
	// Down would have no Ready replica for a while, and Surged would be replaced first.
	Down   []Leaving `json:"down"`
	Surged []Leaving `json:"surged"`
}

// Leaving is a workload's Ready pods on one node.
type Leaving struct {
	Subject v1alpha1.Reference `json:"subject"`
	Node    string             `json:"node"`
	Pods    int                `json:"pods"`
	// Why says why they are not replaced first.
	Why string `json:"why,omitempty"`
}
