package hunt

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/stress"
)

// onLine calls f when a line with that text is logged.
type onLine struct {
	text string
	f    func()
}

func (w onLine) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		w.f()
	}
	return len(line), nil
}

func TestTimingCorpus(t *testing.T) {
	t.Parallel()
	const file = "timing/timing_test.go"
	c := newCorpus(t, "SERVER")
	c.Packages = []string{"./timing"}
	config := Config{Config: c.Config, Faults: Faults, MaxDelay: 1500 * time.Millisecond, Budget: time.Hour}
	r, err := Run(t.Context(), config)
	c.Expect(err).NotTo(HaveOccurred())

	rivals, want := c.marked("timing/operator_test.go", "rival:"), c.marked(file, "want:")
	got, findings := map[string]string{}, map[string]stress.Finding{}
	for _, f := range r.Findings {
		var names []string
		for _, rival := range f.Rivals {
			names = append(names, rivals[rival])
		}
		cause := f.Timing.Cause
		if _, words, _ := strings.Cut(want[f.Site], "; "); words != "" && strings.Contains(cause, words) {
			cause = words
		}
		got[f.Site], findings[f.Test] = fmt.Sprint(f.Fault, " ", f.Timing.Kinds, " ", names, "; ", cause), f
		c.Expect(f.Timeline).To(ContainElement(HaveField("Delayed", true)))
	}
	c.Expect(got).To(Equal(want), "unconfirmed: %+v", r.Hunt.Unconfirmed)
	c.Expect(r.Gaps).To(BeEmpty(), "%+v", r.Hunt.Delays)
	c.Expect(findings["TestControllerCountsFromItsCache"].Timing.OperatorBug).To(MatchRegexp(`created \d+ Secret objects, and at most \d+ with no delay`))
	for _, u := range r.Hunt.Unconfirmed {
		c.Expect(u.Message).NotTo(Or(ContainSubstring("gave up"), ContainSubstring("deadline")), "delays have piled up")
	}

	t.Run("each replays", func(t *testing.T) {
		g := NewWithT(t)
		listing, err := gotest.List(t.Context(), options(c.Config), c.Packages)
		g.Expect(err).NotTo(HaveOccurred())
		l, err := newLab(t.Context(), stress.Config{Campaign: r.Campaign, Log: io.Discard, Dir: c.Dir}, listing.Packages)
		g.Expect(err).NotTo(HaveOccurred())
		defer l.close()
		l.Out = t.TempDir()
		b, err := l.bench(t.Context(), listing.Packages[0])
		g.Expect(err).NotTo(HaveOccurred())
		const times = 10
		results, err := sideBySide(t.Context(), times*len(r.Findings), func(ctx context.Context, i int) (Result, error) {
			var recipe delayRecipe
			f := r.Findings[i/times]
			if err := json.Unmarshal(f.Recipe, &recipe); err != nil {
				return Unknown, err
			}
			result, _, err := Replay{Report: r, Finding: f, Log: io.Discard}.replayDelay(ctx, b, recipe)
			return result, err
		})
		g.Expect(err).NotTo(HaveOccurred())
		for i, f := range r.Findings {
			var reproduced []Result
			g.Expect(results[i*times : (i+1)*times]).To(ContainElement(Reproduced, &reproduced))
			g.Expect(len(reproduced)).To(BeNumerically(">=", times-1), f.Site)
		}
	})

	t.Run("replay after an edit", func(t *testing.T) {
		c := corpus{NewWithT(t), c.Config}
		original := c.read(file)
		defer c.write(file, original)
		c.write(file, strings.NewReplacer(
			"var sawIt bool\n", "var sawIt bool\n\n// Every line below has moved.\n",
			"time.Sleep(hope)\n\tif sawIt", "eventually(t, func() bool { return has(cached, cm) })\n\tif sawIt",
			"TestAssertsBeforeTheStatus", "TestRenamed",
		).Replace(original))
		ctx := instrument.Keeping(t.Context(), t.TempDir())
		for test, want := range map[string]Result{"TestReadsTheCacheTooSoon": Survived, "TestHopesToBeFirst": Reproduced, "TestAssertsBeforeTheStatus": Unknown} {
			result, why, err := Replay{Report: r, Finding: findings[test], Output: io.Discard, Log: io.Discard}.Run(ctx)
			c.Expect(result, err).To(Equal(want), why)
		}
	})

	config.Args, config.Faults = []string{"-test.run=TestGinkgo"}, []string{fault.LagWatch}
	ctx := instrument.Keeping(t.Context(), t.TempDir())
	t.Run("far into a suite", func(t *testing.T) {
		config := config
		config.far = time.Nanosecond
		NewWithT(t).Expect(Run(ctx, config)).To(HaveField("Findings", And(HaveLen(2), HaveEach(HaveField("Recipe", ContainSubstring(`"-ginkgo.focus=in order"`))))))
	})
	t.Run("out of budget in the controls", func(t *testing.T) {
		config := config
		config.Budget = time.Nanosecond
		NewWithT(t).Expect(Run(ctx, config)).To(HaveField("Gaps", ConsistOf(ContainSubstring("ran out"))))
	})
	t.Run("ended before the trials", func(t *testing.T) {
		g, config := NewWithT(t), config
		ctx, cancel := context.WithCancelCause(ctx)
		config.Log = onLine{"trials with delays", func() { cancel(errBudget) }}
		r, err := Run(ctx, config)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(r.Gaps).To(ConsistOf(ContainSubstring("ran out"), ContainSubstring("not finished: 2")))
		g.Expect(r.Hunt.Delays).To(HaveEach(And(HaveField("Done", false), HaveField("When", HaveSuffix("events reach the cache 1500 ms late")))))
	})
}
