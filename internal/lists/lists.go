// Package lists has what the standard library's slices lacks. No function changes its argument.
package lists

import "slices"

// Filter gives a new list of the elements that pass a test.
func Filter[S ~[]E, E any](all S, keep func(E) bool) S {
	return Without(all, func(one E) bool { return !keep(one) })
}

// Without gives a new list of the elements that fail a test.
func Without[S ~[]E, E any](all S, drop func(E) bool) S {
	return slices.DeleteFunc(slices.Clone(all), drop)
}

// Count gives the number of elements that pass a test.
func Count[E any](all []E, is func(E) bool) (count int) {
	for _, one := range all {
		if is(one) {
			count++
		}
	}
	return count
}

// Find gives the first element that passes a test, or the zero value.
func Find[E any](all []E, is func(E) bool) (found E) {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return found
}

// Map gives what a function makes of each element.
func Map[E, R any](all []E, convert func(E) R) []R {
	results := make([]R, len(all))
	for i, one := range all {
		results[i] = convert(one)
	}
	return results
}

// Pointers gives the address of each element, as of the items of an API list.
func Pointers[E any](all []E) []*E {
	pointers := make([]*E, len(all))
	for i := range all {
		pointers[i] = &all[i]
	}
	return pointers
}

// FalseFirst orders two conditions.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
