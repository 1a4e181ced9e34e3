package stress

import (
	"testing"

	"github.com/onsi/gomega"
)

func TestWhatElseMayExplainALowerRateIsADoubt(t *testing.T) {
	for want, change := range map[string]func(after *Report){
		"":                   func(*Report) {},
		"ran in only 73":     func(after *Report) { after.Tests[0].Runs = 73 },
		"the same -p":        func(after *Report) { after.Conditions.Parallel = 1 },
		"the same --timeout": func(after *Report) { after.Conditions.Timeout = "1h" },
		"the same GOFLAGS":   func(after *Report) { after.Conditions.GoFlags = "-short" },
		"the same --exec":    func(after *Report) { after.Campaign.Exec = "true" },
		"the same --tags": func(after *Report) {
			after.Campaign.Tags = "e2e"
			after.Tests = append(after.Tests, Test{Package: "q", Name: "TestB", Runs: 100})
		},
	} {
		report := func(failures int) *Report {
			test := Test{Package: "p", Name: "TestA", Runs: 100, Failures: failures, Kinds: map[Kind]int{KindTimeout: failures}}
			return &Report{Runs: 100, FailedRuns: failures, Conditions: &Conditions{Parallel: 2, Timeout: "1s"}, Tests: []Test{test}}
		}
		g, before, after := gomega.NewWithT(t), report(27), report(0)
		before.Groups = []Group{{Package: "p", Kind: KindTimeout, Tests: []string{"TestA"}}}
		change(after)
		c := Compare(before, after)
		if want == "" {
			g.Expect(c.Verdict).To(gomega.Equal(VerdictBetter))
		} else {
			g.Expect(c).To(gomega.And(gomega.HaveField("Verdict", VerdictCantTell), gomega.HaveField("Doubts", gomega.ConsistOf(gomega.ContainSubstring(want)))))
		}
	}
}
