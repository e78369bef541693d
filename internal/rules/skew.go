package rules

import "slices"

// NodeSkew is the most replicas that Karpenter may put on one node, where so many nodes, at least 2, are wanted. It is as
// tight as it takes to fill them all, but never so tight that it buys more. For 4 replicas on 3 nodes no number does both.
func NodeSkew(replicas, nodes int) int {
	even := (replicas + nodes - 1) / nodes
	return max(even, min((replicas-1)/(nodes-1), Cap(replicas, nodes)))
}

// FewestNodes is how far Karpenter can pack replicas that stand so many to a node, if it fills none beyond a skew. A node that has more keeps them.
func FewestNodes(counts []int, skew int) (nodes int) {
	left := 0
	for _, count := range counts {
		left += count
	}
	for _, count := range slices.Backward(slices.Sorted(slices.Values(counts))) {
		if left > 0 {
			left, nodes = left-max(count, skew), nodes+1
		}
	}
	return nodes
}
