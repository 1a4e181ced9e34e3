package hunt

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/fix"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

// expectCauses compares a report's diagnoses with the marks in a file.
func (c corpus) expectCauses(r *result.Report, file string) (byTest map[string]result.Finding) {
	got, byTest := map[string]string{}, map[string]result.Finding{}
	var reasons []string
	for _, f := range r.Findings {
		got[f.Site] = fmt.Sprint(f.Diagnosis.Cause, " ", f.Diagnosis.Blame)
		byTest[f.Test] = f
		reasons = append(reasons, f.Site+" "+f.Summary+": "+f.Diagnosis.Why)
	}
	c.Expect(got).To(Equal(c.marked(file, "cause:")), "%s\nunconfirmed: %+v", strings.Join(reasons, "\n"), r.Hunt.Unconfirmed)
	c.Expect(r.Findings).To(HaveLen(len(got)))
	for _, f := range r.Findings {
		c.Expect(c.marked(file, "change:")).To(HaveKeyWithValue(f.Diagnosis.At, f.Test))
		c.Expect(f.Fix).NotTo(BeEmpty())
		c.Expect(f.Diagnosis.Proof).NotTo(BeEmpty())
	}
	c.Expect(r.Gaps).To(BeEmpty(), "%+v\n%+v", r.Hunt.Unconfirmed, r.Hunt.Coverage)
	return byTest
}

func TestCausesCorpus(t *testing.T) {
	t.Parallel()
	c := newCorpus(t, "SERVER")
	c.Packages, c.Parallel = []string{"./causes"}, 10
	built := c.lab(t)
	findings, reports := map[string]result.Finding{}, map[string]*result.Report{}
	hunt := func(file, tests string, faults ...string) *result.Report {
		config := Config{Config: c.Config, Faults: faults, MaxDelay: corpusDelay, Budget: time.Hour}
		config.Args = []string{"-test.run=" + tests}
		r, err := built.hunt(config)
		c.Expect(err).NotTo(HaveOccurred())
		t.Logf("%s: %d trials in %.0f s", file, r.Hunt.Trials, r.Hunt.Seconds)
		maps.Copy(findings, c.expectCauses(r, file))
		for _, f := range r.Findings {
			reports[f.Test] = r
		}
		return r
	}
	hunt("causes/causes_test.go", "TestCause", watchLag, slowController, slowStart)
	c.Expect(findings["TestCauseWebhookNotStarted"]).To(And(HaveField("Timing", BeNil()), HaveField("Start.Parts", ConsistOf("the webhook server"))))
	c.Expect(findings["TestCauseEarlyAction"].Fix).To(MatchRegexp("before `live.Delete\\(ctx, cm\\)` .* metadata.finalizers"))

	r := hunt("causes/order_test.go", "TestOrder|TestByItself", testOrder)
	c.Expect(findings["specs count objects"].Order.Polluter).To(Equal("specs leave an object"))
	c.Expect(findings["TestByItself"]).To(And(HaveField("Fault", result.NoFault), HaveField("Failures", 1), HaveField("Rate", BeNumerically("<", 0.5)),
		HaveField("Diagnosis.Proof", result.ProofIntervention), HaveField("Amplified", ContainSubstring("3 of 3"))))
	c.Expect(r.Hunt.Unconfirmed).To(HaveExactElements(And(HaveField("Test", "TestOrderBuildsOnAnother"), HaveField("Dependent", true))))

	hunt("causes/recovery_test.go", "TestRecover", apiErrors)
	c.Expect(findings["TestRecoverSwallowed/flaky"].Error.Way).To(Equal(probe.ByServerError))

	// A replay needs no other test than its own, and the time would go on those.
	replay := func(l lab, test string) (fault.Result, error) {
		report := *reports[test]
		if findings[test].Order == nil {
			report.Campaign.Args = []string{"-test.run=^" + strings.ReplaceAll(test, "/", "$/^") + "$"}
		}
		return l.replay(&report, findings[test])
	}
	replayed := []string{"TestCauseCacheNotStarted", "TestOrderNeedsAnEmptyFake", "TestRecoverSwallowed/flaky", "TestByItself"}
	for _, test := range replayed {
		c.Expect(replay(built, test)).To(Equal(fault.Reproduced), test)
	}

	t.Run("fix writes the order as a wait", func(t *testing.T) {
		g, f := NewWithT(t), findings["TestCauseEarlyAction"]
		report := *reports[f.Test]
		report.Campaign.Args = []string{"-test.run=^" + f.Test + "$"}
		job := fix.Job{Dir: c.Dir, UseCluster: true, Dry: true, Log: io.Discard, Done: func(r fix.Result) { g.Expect(r.Fixed).To(BeTrue(), r.Why) }}
		g.Expect(job.Findings(t.Context(), &report, []result.Finding{f})).To(And(
			MatchRegexp(`(?s)\+.*Contains\(got.Finalizers, "example.com/protect"\).*\n \tmust\(0, live.Delete`), Not(MatchRegexp(`(?m)^-\t`))))
	})

	t.Run("a broken watch", func(t *testing.T) {
		g, config := NewWithT(t), Config{Config: c.Config, Faults: []string{"watch-break"}, Budget: time.Hour}
		config.Args = []string{"-test.run=TestRelist"}
		r, err := built.hunt(config)
		g.Expect(r, err).To(HaveField("Findings", HaveExactElements(And(HaveField("ID", "w1"), HaveField("Site", c.lineOf("causes/relist_test.go", "relist"))))))
		g.Expect(r.Gaps).To(BeEmpty())
		g.Expect(built.replay(r, r.Findings[0])).To(Equal(fault.Reproduced))
	})

	t.Run("run --inject names the line", func(t *testing.T) {
		config := c.Config
		config.Runs, config.Args = 1, []string{"-test.run=TestRecoverSwallowed/flaky"}
		config.Inject = []string{"500,caller=controller,resource=secrets,verb=create,times=1"}
		// The hunt's launcher has the package built.
		r, err := repeat.With(t.Context(), config, built.launcher, repeat.Hooks{})
		NewWithT(t).Expect(r, err).To(HaveField("Groups", HaveExactElements(HaveField("Unrecovered", ConsistOf(findings["TestRecoverSwallowed/flaky"].Diagnosis.At)))))
	})

	t.Run("the advice works", func(t *testing.T) {
		c := corpus{NewWithT(t), c.Config}
		for _, edit := range []struct{ file, from, to string }{
			{"causes/causes_test.go", "time.Sleep(hope) // the cache starts", "eventually(t, func() bool { return mgr.GetCache().WaitForCacheSync(ctx) })"},
			{"causes/order_test.go", "if len(fake) > 0 { // the fake is read", "fake = nil\nif len(fake) > 0 {"},
			{"causes/order_test.go", "time.Sleep(2 * hope) // the controller is done", "time.Sleep(hope)\nopen()\nfinish(t, cm)"},
			{"causes/recovery_test.go", `if err != nil && cm.Data["swallows"] == "sound" {`, "if err != nil {"},
		} {
			c.Expect(c.read(edit.file)).To(ContainSubstring(edit.from))
			c.write(edit.file, strings.Replace(c.read(edit.file), edit.from, edit.to, 1))
		}
		edited := c.lab(t)
		for _, test := range replayed {
			c.Expect(replay(edited, test)).To(Equal(fault.Survived), test)
		}
	})
}
