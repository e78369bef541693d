package view

import (
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
)

// MoveLease gives the lease of a hold that begins now.
func (*View) MoveLease(policy.Policy) marks.Lease { return marks.Lease{} }
