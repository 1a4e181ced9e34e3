package hunt

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/cilog"
	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
	"github.com/flakekit/flakekit/internal/trace"
)

func targetsOf(t testing.TB, dir, text string) (*gotest.Module, []*aim.Target) {
	g := NewWithT(t)
	module, err := gotest.ModuleOf(dir)
	g.Expect(err).NotTo(HaveOccurred())
	checkout, err := aim.NewCheckout(module, nil)
	g.Expect(err).NotTo(HaveOccurred())
	log, err := cilog.Read(strings.NewReader(text))
	g.Expect(err).NotTo(HaveOccurred())
	targets, _, err := checkout.InLog(log)
	g.Expect(err).NotTo(HaveOccurred())
	return module, targets
}

// simulateChase chases a log's failures among fakes that are all in one file, one run at a time.
func simulateChase(t *testing.T, seed uint64, message string, failed []string, fakes ...fake) (pursuits []*pursuit, runs int) {
	return simulateChaseUpTo(t, math.MaxInt, seed, message, failed, fakes...)
}

// simulateChaseUpTo has a budget of so many runs.
func simulateChaseUpTo(t *testing.T, budget int, seed uint64, message string, failed []string, fakes ...fake) (pursuits []*pursuit, runs int) {
	dir, code, log := t.TempDir(), "package fakes\n", ""
	for _, f := range fakes {
		code += "func " + f.name + "() {}\n"
	}
	for _, test := range failed {
		log += "--- FAIL: " + test + " (0.00s)\n"
	}
	for name, text := range map[string]string{"go.mod": "module fakes\n", "fakes_test.go": code} {
		NewWithT(t).Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}
	module, targets := targetsOf(t, dir, log+"FAIL\tfakes\t1s\n")
	h := &chaser{hunter: &hunter{config: Config{Config: repeat.Config{Log: io.Discard}, Faults: faults.Names(faults.Usual()), MaxDelay: ChaseDelay}, report: &result.Report{}}}
	for _, target := range targets {
		target.Message = message
		pursuits = append(pursuits, &pursuit{chaser: h, target: target, suite: &launch.Suite{Package: &gotest.Package{Module: module}}})
	}
	random := rand.New(rand.NewPCG(seed, 1))
	for s := range (&chain{pursuits: pursuits}).chase {
		chosen := regexp.MustCompile(strings.TrimPrefix(strings.Join(s.scope.Flags, ""), "-test.run="))
		simulated := &simulation{search: s, fakes: slices.DeleteFunc(slices.Clone(fakes), func(f fake) bool { return !chosen.MatchString(f.name) }), random: random}
		NewWithT(t).Expect(s.reconsider()).To(Succeed())
		for !s.idle() && runs < budget {
			next := s.next(nil)
			// A fake has no trace that shows its cause, so its explaining says nothing of a real test's.
			if !slices.ContainsFunc(next.Asked, func(q experiment.Question) bool { return q.Explains }) {
				runs++
			}
			simulated.finish(next)
		}
		if runs == budget {
			break
		}
	}
	for _, p := range pursuits {
		p.settle()
	}
	return pursuits, runs
}

func outcomeOfChase(p *pursuit) string {
	switch c := p.found; {
	case p.follows != nil:
		return "follows " + p.follows.target.Test
	case c == nil && p.broken:
		return "broken"
	case c == nil:
		return "nothing"
	case c.Intervention.Order().At != "" && c.Write == "":
		return fmt.Sprint(c.Intervention.Fault, " ", c.Intervention.Orders[c.Intervention.Test].Stall, " or ", c.Least)
	default:
		return strings.TrimSpace(c.Intervention.Fault + " " + c.Polluter)
	}
}

func TestChase(t *testing.T) {
	const modified = "the object has been modified; please apply your changes"
	racy := &fakeWrite{rival: "early", overlaps: true}
	late := func(sort string, least time.Duration) fake {
		return fake{name: "TestB", sort: sort, needs: []int{0}, strength: 1, least: least}
	}
	leaning := late(slowController, 0)
	leaning.needed = "TestA"
	leftover := late(watchLag, 0)
	leftover.earlier = true
	for name, c := range map[string]struct {
		a, b, c fake
		message string
		want    string
		runs    int
	}{
		"a 409":                     {b: fake{write: racy}, message: modified, want: "conflict", runs: 3},
		"a late write":              {b: late(slowController, 0), want: "slow-controller 300ms or 90ms", runs: 9},
		"a longer stall":            {b: late(watchLag, 700*time.Millisecond), want: "watch-lag 1s or 800ms", runs: 30},
		"too long a stall":          {b: late(watchLag, 4*time.Second), want: "nothing", runs: 30},
		"it leans on another":       {b: leaning, message: "wrong", want: "slow-controller 300ms or 90ms", runs: 20},
		"an earlier test's hold":    {b: leftover, want: "watch-lag 300ms or 90ms", runs: 25},
		"a later test pollutes":     {b: fake{polluter: "TestC"}, want: "test-order TestC", runs: 22},
		"it comes by itself":        {b: fake{natural: 1}, want: result.NoFault, runs: 15},
		"it is sound":               {a: fake{write: racy}, want: "nothing", runs: 32},
		"another kind of message":   {b: late(slowController, 0), message: modified, want: "nothing", runs: 32},
		"it never gets that far":    {b: fake{natural: 1}, message: modified, want: "broken", runs: 6},
		"a 409 where none can come": {b: fake{write: &fakeWrite{rival: "never"}}, message: modified, want: "nothing", runs: 32},
		"a rival that can't be helped to win": {
			b: fake{write: &fakeWrite{rival: "early"}}, message: modified, want: "conflict", runs: 5,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.a.name, c.b.name, c.c.name = "TestA", "TestB", "TestC"
			pursuits, runs := simulateChase(t, 1, c.message, []string{"TestB"}, c.a, c.b, c.c)
			g := NewWithT(t)
			g.Expect(outcomeOfChase(pursuits[0])).To(Equal(c.want), "%q", pursuits[0].tried)
			g.Expect(runs).To(BeNumerically("<=", c.runs), "%q", pursuits[0].tried)
		})
	}
}

// However early the budget ends, a chase that has seen its failure doesn't deny that.
func TestChaseCutShort(t *testing.T) {
	g := NewWithT(t)
	for budget := 1; budget < 12; budget++ {
		pursuits, _ := simulateChaseUpTo(t, budget, 1, "", []string{"TestB"}, fake{name: "TestA"}, fake{name: "TestB", natural: 1})
		p := pursuits[0]
		g.Expect(p.found != nil || strings.Contains(p.whyNot(), "came back")).To(BeTrue(), "after %d runs: %s", budget, p.whyNot())
	}
	for _, creates := range []bool{true, false} {
		pursuits, _ := simulateChaseUpTo(t, 1, 1, "", []string{"TestB"}, fake{name: "TestA"}, fake{name: "TestB", natural: 1})
		p := pursuits[0]
		p.found, p.own[0].controls = nil, [][]*probe.Record{nil}
		if creates {
			p.own[0].controls[0] = []*probe.Record{{Request: call.Request{Caller: call.ByTest, Verb: call.Create}, During: "TestB", Code: http.StatusCreated}}
		}
		p.settle()
		g.Expect(p.found != nil).To(Equal(creates), "a test that creates nothing may only lack the others")
		g.Expect(p.cameBack()).To(BeTrue())
	}
}

func TestChaseOfAFailureThatMostlyComesByItself(t *testing.T) {
	const suites = 50
	g, total := NewWithT(t), 0
	for seed := range uint64(suites) {
		pursuits, runs := simulateChase(t, seed, "", []string{"TestA"}, fake{name: "TestA", natural: 0.8, write: &fakeWrite{rival: "never"}})
		g.Expect(pursuits[0].found).NotTo(BeNil())
		total += runs
	}
	g.Expect(total).To(BeNumerically("<=", 16*suites))
}

func TestADelayThatUsesUpAContext(t *testing.T) {
	const cancelled = "Context was cancelled after 2s."
	at := func(millis int) time.Time { return time.Unix(1, 0).Add(time.Duration(millis) * time.Millisecond) }
	for name, c := range map[string]struct {
		message               string
		held, waitsFrom, ends int
		same                  bool
	}{
		"held until it ends":           {message: cancelled, held: 2000, ends: 2000},
		"held before the wait":         {message: cancelled, held: 1900, waitsFrom: 1900, ends: 2000},
		"Ginkgo ends it":               {message: "A node timeout occurred", held: 2000, ends: 2000},
		"long after the hold":          {message: cancelled, held: 2000, ends: 20000, same: true},
		"an assertion inside it fails": {message: "Expected 1 to equal 2", held: 2000, ends: 2000, same: true},
	} {
		run := &trace.Run{Records: []*probe.Record{
			{What: probe.Held, Holdable: probe.AtWrite, Hold: 1, During: "TestA", Start: at(0), End: at(0)},
			{What: probe.Released, Hold: 1, During: "TestA", Start: at(c.held), End: at(c.held)},
			{What: probe.Failed, During: "TestA", Start: at(c.ends), End: at(c.ends)},
			{What: probe.Waited, During: "TestA", Start: at(c.waitsFrom), End: at(c.ends + 1)},
		}}
		reason := unlike(&aim.Target{}, trace.Outcome{Test: "TestA", Failure: &gotest.Failure{Message: c.message}}, run, ChaseDelay)
		NewWithT(t).Expect(reason == "").To(Equal(c.same), "%s: %s", name, reason)
	}
}

func TestChaseOfACascade(t *testing.T) {
	pursuits, _ := simulateChase(t, 1, "", []string{"TestA", "TestB", "TestC"},
		fake{name: "TestA", group: "g", write: &fakeWrite{rival: "early", overlaps: true}}, fake{name: "TestB", group: "g"},
		fake{name: "TestC", sort: watchLag, needs: []int{0}, strength: 1})
	NewWithT(t).Expect(pursuits).To(HaveExactElements(
		WithTransform(outcomeOfChase, Equal("conflict")), WithTransform(outcomeOfChase, Equal("follows TestA")), WithTransform(outcomeOfChase, HavePrefix("watch-lag"))))
}

// A failure that comes by chance is reproduced if it comes, but should seldom be put down to a fault.
func TestChaseOfChance(t *testing.T) {
	const suites = 200
	blamed := 0
	for seed := range uint64(suites) {
		pursuits, _ := simulateChase(t, seed, "", []string{"TestA"}, fake{name: "TestA", natural: 0.15}, fake{name: "TestB"})
		if found := pursuits[0].found; found != nil && found.Intervention.Fault != result.NoFault {
			blamed++
		}
	}
	t.Logf("put down to a fault: %d of %d", blamed, suites)
	NewWithT(t).Expect(blamed).To(BeNumerically("<=", suites*3/100))
}
