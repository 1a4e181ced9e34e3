package hunt

import (
	"maps"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
)

const (
	// Up to this many kinds, each is lagged in a trial of its own.
	kindsAlone = 5
	// Writes that are closer than this belong to one reaction of a controller's.
	burstGap = 250 * time.Millisecond
)

// planDelays returns the timing trials for a package, the most promising first: the
// kinds take turns, in the order of how many flakes each exposes, and within a kind
// the busiest scopes lead.
func planDelays(controls [][]*fault.Record, kinds []string, length time.Duration) (plan []fault.Delay) {
	groups := map[string][][]fault.Scope{
		fault.LagWatch:       apart(watched(controls)),
		fault.SlowController: spread(controllerBursts(controls), fault.DelaysInAWait, fault.DelaysInAWait),
		fault.SlowTest:       spread(testBursts(controls, fault.Delay{Length: length}.Recovery()), fault.PausesInARow, 1),
	}
	for i, more := 0, true; more; i++ {
		more = false
		for _, kind := range Faults {
			if i < len(groups[kind]) && slices.Contains(kinds, kind) {
				plan, more = append(plan, fault.Delay{Kind: kind, Length: length, Scopes: groups[kind][i]}), true
			}
		}
	}
	return plan
}

func busiestFirst(counts map[fault.Scope]int) []fault.Scope {
	return slices.SortedFunc(maps.Keys(counts), func(a, b fault.Scope) int {
		if counts[a] != counts[b] {
			return counts[b] - counts[a]
		}
		return slices.Compare([]string{a.Resource, a.Path}, []string{b.Resource, b.Path})
	})
}

// watched returns the resources whose watches carry events.
func watched(controls [][]*fault.Record) []fault.Scope {
	records, writes := slices.Concat(controls...), map[fault.Scope]int{}
	for _, r := range records {
		if r.Suffers(fault.LagWatch) {
			writes[r.Scope()] = 0
		}
	}
	for _, r := range records {
		if _, ok := writes[fault.Scope{Resource: r.Qualified()}]; ok && !r.Reads() && r.Succeeded() {
			writes[fault.Scope{Resource: r.Qualified()}]++
		}
	}
	maps.DeleteFunc(writes, func(_ fault.Scope, n int) bool { return n == 0 })
	return busiestFirst(writes)
}

// apart returns groups such that each kind lags, in some trial, behind each other
// kind. Lagging all alike would keep their events in order, and miss the commonest flake.
func apart(kinds []fault.Scope) (groups [][]fault.Scope) {
	if len(kinds) <= kindsAlone {
		return slices.Collect(slices.Chunk(kinds, 1))
	}
	// Each kind is in a pair of groups that no other kind has.
	for len(groups)*(len(groups)-1)/2 < len(kinds) {
		groups = append(groups, nil)
	}
	for distance := 1; len(kinds) > 0; distance++ {
		for a := 0; a+distance < len(groups) && len(kinds) > 0; a++ {
			groups[a], groups[a+distance], kinds = append(groups[a], kinds[0]), append(groups[a+distance], kinds[0]), kinds[1:]
		}
	}
	return groups
}

// A burst counts the requests, by scope, that would share one allowance of delay.
type burst map[fault.Scope]int

func controllerBursts(controls [][]*fault.Record) (bursts []burst) {
	// Events are sent in the background, and matter only to a test that looks at them.
	eventsRead := slices.ContainsFunc(slices.Concat(controls...), func(r *fault.Record) bool { return r.Resource == "events" && r.Reads() })
	for _, records := range controls {
		var last *fault.Record
		for _, r := range records {
			if !r.Suffers(fault.SlowController) || r.Resource == "events" && !eventsRead {
				continue
			}
			if last == nil || r.During != last.During || r.Start.Sub(last.End) > burstGap {
				bursts = append(bursts, burst{})
			}
			bursts[len(bursts)-1][r.Scope()]++
			last = r
		}
	}
	return bursts
}

// testBursts leaves out the writes that no controller can be reacting to.
func testBursts(controls [][]*fault.Record, recovery time.Duration) (bursts []burst) {
	used := map[string]bool{}
	for _, r := range slices.Concat(controls...) {
		used[r.Qualified()] = used[r.Qualified()] || r.Caller != fault.ByTest
	}
	type actor struct {
		test      string
		goroutine int
	}
	for _, records := range controls {
		began, current := map[actor]time.Time{}, map[actor]burst{}
		for _, r := range records {
			if !r.Suffers(fault.SlowTest) || !r.Succeeded() || len(r.Frames) == 0 || !used[r.Qualified()] {
				continue
			}
			who := actor{r.During, r.Goroutine}
			if r.Start.Sub(began[who]) > recovery {
				began[who], current[who] = r.Start, burst{}
				bursts = append(bursts, current[who])
			}
			current[who][r.Scope()]++
		}
	}
	return bursts
}

// spread puts each scope into the first group in which the allowance would reach
// it: one that then has no more than room requests in any burst. A scope counts
// for at most heaviest of them.
func spread(bursts []burst, room, heaviest int) (groups [][]fault.Scope) {
	counts, in := map[fault.Scope]int{}, map[fault.Scope][]int{}
	for i, b := range bursts {
		for scope, n := range b {
			counts[scope], in[scope] = counts[scope]+n, append(in[scope], i)
		}
	}
	var loads []map[int]int // by group and burst
	for _, scope := range busiestFirst(counts) {
		g := slices.IndexFunc(loads, func(load map[int]int) bool {
			return !slices.ContainsFunc(in[scope], func(i int) bool { return load[i]+min(bursts[i][scope], heaviest) > room })
		})
		if g < 0 {
			g, groups, loads = len(groups), append(groups, nil), append(loads, map[int]int{})
		}
		groups[g] = append(groups[g], scope)
		for _, i := range in[scope] {
			loads[g][i] += min(bursts[i][scope], heaviest)
		}
	}
	return groups
}
