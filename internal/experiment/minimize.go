package experiment

import "slices"

// mostNeeded bounds the search: a failure that takes more things than this at once isn't narrowed.
const mostNeeded = 4

// Minimize returns the suspects that a failure needs, given that all together bring it about. They come the likeliest
// first. It finds the shortest prefix that fails, keeps its last member, and searches again among those before. So the
// first that it returns is needed in any case. If too many are, exact is false and the rest may not all be.
func Minimize[T any](suspects []T, fails func([]T) bool) (needed []T, exact bool) {
	failsWith := func(count int) bool { return fails(slices.Concat(needed, suspects[:count])) }
	for len(suspects) > 0 && (len(needed) == 0 || !failsWith(0)) {
		if len(needed) == mostNeeded {
			return append(needed, suspects...), false
		}
		enough := Fewest(len(suspects), failsWith)
		needed, suspects = append(needed, suspects[enough-1]), suspects[:enough-1]
	}
	return needed, true
}

// Fewest returns the least count, from 1 to most, that is enough, given that most is.
func Fewest(most int, isEnough func(count int) bool) int {
	tooFew, enough := 0, most
	for enough-tooFew > 1 {
		// One of the first two is mostly right. Past them, the ranking says little.
		count := (tooFew + enough) / 2
		if tooFew < 2 {
			count = tooFew + 1
		}
		if isEnough(count) {
			enough = count
		} else {
			tooFew = count
		}
	}
	return enough
}
