package differential

import (
	"math/rand/v2"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
)

// dice draws everything random in one cluster and its pods, so that the seed alone repeats them.
type dice struct {
	*rand.Rand
	// focus is the rules that are common in this cluster. With all of them common
	// at once, most nodes would be refused twice over, and one wrong rule would go unseen.
	focus fit.Rule
}

// focuses take turns. Spreads have the most fields, and so the most turns, also with the rules that their policies read.
var focuses = []fit.Rule{
	fit.Room, fit.Cordon | fit.Taint | fit.NodeAffinity, fit.Volume, fit.Attachments, fit.HostPort, fit.Affinity, fit.AntiAffinity | fit.Repelled,
	fit.Spread, fit.Spread | fit.NodeAffinity, fit.Spread | fit.Cordon | fit.Taint, fit.Every,
}

func newDice(seed int) dice {
	return dice{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), focus: focuses[seed%len(focuses)]}
}

// odds gives the percentage for a rule in focus, and a fifth of it for any other.
func (d dice) odds(rule fit.Rule, percent int) int {
	if d.focus&rule != 0 {
		return percent
	}
	return percent / 5
}

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between includes both ends.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

// times gives zero, or with the chance given one and now and then two.
func (d dice) times(percent int) int {
	switch {
	case !d.chance(percent):
		return 0
	case d.chance(25):
		return 2
	default:
		return 1
	}
}

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

// someOf gives one or two different values.
func someOf[T any](d dice, values ...T) []T {
	values = slices.Clone(values)
	d.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
	return values[:min(len(values), d.between(1, 2))]
}
