package journal

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/result/stats"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/shell"
)

const (
	maxExamples   = 20
	maxGroupTests = 100
	// Only a run's first failures are looked at as causes of its later ones.
	maxLeaders = 32
)

type groupKey struct {
	target                   int
	kind                     gotest.Kind
	location, cause, message string
	test                     gotest.Test // only if there is no location
}

type group struct {
	key         groupKey
	message     string
	tests       []gotest.Test
	failures    int
	warm        int // of those
	examples    []result.Example
	unrecovered []string
	callers     []string
	leaders     []*group // came before it in every run so far
}

type groups struct {
	byKey map[groupKey]*group
	all   []*group
}

func (gs *groups) keyOf(target int, f gotest.Failure) groupKey {
	key := groupKey{target: target, kind: f.Kind, location: f.Location, cause: gotest.Cause(f.Message), message: f.Gist()}
	if f.Location == "" {
		key.test = f.Test
	}
	if gs.byKey[key] == nil && len(gs.all) >= maxGroups {
		return groupKey{target: target, kind: f.Kind, cause: fmt.Sprintf("various: only %d groups are told apart", maxGroups)}
	}
	return key
}

func (gs *groups) wantExample(a *Attempt) bool {
	return slices.ContainsFunc(a.Failures, func(f gotest.Failure) bool {
		g := gs.byKey[gs.keyOf(a.Target, f)]
		return g == nil || len(g.examples) < maxExamples
	})
}

func (gs *groups) add(a *Attempt) {
	var earlier []*group
	seen := map[*group]bool{}
	for _, f := range a.Failures {
		key := gs.keyOf(a.Target, f)
		g := gs.byKey[key]
		if g == nil {
			if gs.byKey == nil {
				gs.byKey = map[groupKey]*group{}
			}
			g = &group{key: key, message: f.Message, leaders: slices.Clone(earlier)}
			gs.byKey[key], gs.all = g, append(gs.all, g)
		}
		if f.Test.Name != "" && len(g.tests) < maxGroupTests && !slices.Contains(g.tests, f.Test) {
			g.tests = append(g.tests, f.Test)
		}
		if f.Caller != "" && len(g.callers) < maxExamples && !slices.Contains(g.callers, f.Caller) {
			g.callers = append(g.callers, f.Caller)
		}
		for _, u := range a.Unrecovered {
			if u.Test == f.Test && len(g.unrecovered) < maxExamples && !slices.Contains(g.unrecovered, u.Site) {
				g.unrecovered = append(g.unrecovered, u.Site)
			}
		}
		if seen[g] {
			continue
		}
		seen[g] = true
		g.failures++
		if a.Warm {
			g.warm++
		}
		g.leaders = slices.DeleteFunc(g.leaders, func(leader *group) bool { return !seen[leader] })
		if len(g.examples) < maxExamples {
			g.examples = append(g.examples, a.Example)
		}
		if len(earlier) < maxLeaders {
			earlier = append(earlier, g)
		}
	}
}

// leader returns the group that g only ever follows, if chance is no good explanation of that.
func (g *group) leader(runs int) *group {
	for _, leader := range g.leaders {
		if stats.AllAmong(g.failures, leader.failures, runs) < stats.Significance {
			return cmp.Or(leader.leader(runs), leader)
		}
	}
	return nil
}

// report lists the groups, commonest first, each followed by its followers.
func (gs *groups) report(t *tally, names []map[gotest.Test]string) []result.Group {
	sorted := slices.Clone(gs.all)
	slices.SortStableFunc(sorted, func(a, b *group) int { return b.failures - a.failures })
	followers := map[*group][]*group{}
	for _, g := range sorted {
		leader := g.leader(t.targets[g.key.target].runs)
		followers[leader] = append(followers[leader], g)
	}
	rows := []result.Group{}
	row := func(g *group, follows string) string {
		target := g.key.target
		r := result.Group{
			ID: "g" + strconv.Itoa(len(rows)+1), Package: t.Targets[target], Kind: result.Kind(g.key.kind), Location: g.key.location,
			Message: g.message, Cause: g.key.cause, Tests: []string{}, Failures: g.failures, Runs: t.targets[target].runs,
			Callers: g.callers, Follows: follows, Unrecovered: g.unrecovered, Examples: g.examples, Rerun: t.rerun(target, g.examples[0].Seed),
		}
		r.WarmFailures, r.WarmRuns = g.warm, t.targets[target].warm
		for _, test := range g.tests {
			r.Tests = append(r.Tests, cmp.Or(names[target][test], test.Name))
		}
		rows = append(rows, r)
		return r.ID
	}
	for _, g := range followers[nil] {
		id := row(g, "")
		for _, follower := range followers[g] {
			row(follower, id)
		}
	}
	return rows
}

// rerun keeps the whole package, because specs often lean on earlier ones.
func (h Header) rerun(target int, seed int64) string {
	words := slices.Concat([]string{"flakekit", "run", "-n", "20", "--max-failures", "1"}, h.Command)
	if h.Campaign.Exec == "" {
		words = append(words, "--seed", strconv.FormatInt(seed, 10), h.Targets[target])
	}
	if len(h.Campaign.Args) > 0 {
		words = append(append(words, "--"), h.Campaign.Args...)
	}
	return shell.Command(words...)
}
