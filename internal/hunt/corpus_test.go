package hunt

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/stress"
	"github.com/flakekit/flakekit/testkit/testenv"
)

// corpus is a copy of testdata/corpus, as a module in a workspace.
type corpus struct {
	*WithT
	stress.Config
}

// newCorpus starts a server for each name, and puts its kubeconfig's path in that variable.
func newCorpus(t *testing.T, servers ...string) corpus {
	log.SetLogger(logr.Discard())
	root := filepath.Join(t.TempDir(), "a workspace")
	c := corpus{NewWithT(t), stress.Config{Dir: filepath.Join(root, "corpus"), Log: io.Discard, Campaign: stress.Campaign{Tags: "corpus"}}}
	c.Expect(os.CopyFS(c.Dir, os.DirFS("testdata/corpus"))).To(Succeed())
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile("../../" + name)
		c.Expect(err).NotTo(HaveOccurred())
		c.write(name, strings.Replace(string(data), "module github.com/flakekit/flakekit", "module example.com/corpus", 1))
	}
	c.write("../go.work", "go 1.25.0\n\nuse ./corpus\n")
	for _, name := range servers {
		env, err := testenv.Start(t.Context(), testenv.Options{})
		c.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { c.Expect(env.Stop()).To(Succeed()) })
		c.write("../"+name, string(env.Environment.KubeConfig))
		c.Env = append(c.Env, name+"="+filepath.Join(root, name))
	}
	return c
}

func (c corpus) write(name, content string) {
	c.Expect(os.WriteFile(filepath.Join(c.Dir, name), []byte(content), 0o600)).To(Succeed())
}

func (c corpus) read(name string) string {
	data, err := os.ReadFile(filepath.Join(c.Dir, name))
	c.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// marked returns what follows a mark in a file's comments, by file:line.
func (c corpus) marked(name, mark string) map[string]string {
	found := map[string]string{}
	for i, line := range strings.Split(c.read(name), "\n") {
		if _, text, ok := strings.Cut(line, "// "+mark); ok {
			found[fmt.Sprint(name, ":", i+1)] = strings.TrimSpace(text)
		}
	}
	return found
}

func TestCorpus(t *testing.T) {
	t.Parallel()
	c := newCorpus(t, "SERVER", "ANOTHER")
	var last Progress
	r, err := Run(t.Context(), Config{Config: c.Config, Faults: []string{Conflict}, Budget: time.Hour, Trials: func(p Progress) { last = p }})
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(last).To(And(HaveField("Done", BeNumerically(">", 0)), HaveField("Budget", time.Hour)))

	rivals, got := c.marked("operator_test.go", "rival:"), map[string]string{}
	for _, s := range r.Hunt.Sites {
		got[s.Site] = string(s.Verdict)
	}
	findings := map[string]stress.Finding{}
	for _, f := range r.Findings {
		findings[f.Test] = f
		c.Expect(f.Rivals).To(HaveLen(1))
		got[f.Site] += f.Summary[strings.Index(f.Summary, " with "):] + "; " + rivals[f.Rivals[0]]
	}
	want := c.marked("writes_test.go", "want:")
	for site, name := range rivals {
		if name == "reconciler" {
			want[site] = "no-rival" // where the test calls it itself
		}
	}
	c.Expect(got).To(Equal(want))
	c.Expect(r.Gaps).To(ConsistOf("sites undecided: 1"))
	c.Expect(r.Tests).To(ContainElement(And(HaveField("Name", "TestAlwaysFails"), HaveField("Failures", controls))))
	c.Expect(findings["TestHelper/bare"].Callers).To(HaveExactElements(BeKeyOf(c.marked("writes_test.go", "caller"))))
	c.Expect(findings["a spec races"].Timeline).To(HaveExactElements(
		HaveField("Action", "get"), And(HaveField("Rival", true), HaveField("Action", "update")), HaveField("Refused", true)))
	c.Expect(c.read(".flakekit/latest/runs/0001/trace.jsonl")).NotTo(MatchRegexp("managed|BEGIN|Bearer"), "no body and no credential")

	t.Run("replay", func(t *testing.T) {
		c := corpus{NewWithT(t), c.Config}
		var output bytes.Buffer
		replay := func() (Result, error) {
			stored, err := stress.Open(r.Dir)
			c.Expect(err).NotTo(HaveOccurred())
			result, why, err := Replay{Report: stored, Finding: findings["TestNoRetry"], Output: &output, Log: io.Discard}.Run(t.Context())
			t.Log(why)
			return result, err
		}
		c.Expect(replay()).To(Equal(Reproduced))
		c.Expect(output.String()).To(ContainSubstring("the object has been modified"))

		original := c.read("writes_test.go")
		defer c.write("writes_test.go", original)
		const racy = "check(t, cm, k8s.Update(ctx, changed(cm))) // want: race with no retry; reconciler\n"
		for _, edit := range []struct {
			to   string
			want Result
		}{
			{"\n\n// moved down\n" + racy, Reproduced},
			{"check(t, cm, retry.RetryOnConflict(retry.DefaultRetry, func() error {\nreturn k8s.Update(ctx, changed(refetch(cm)))\n}))\n", Survived},
			{"if testing.Short() {\n" + racy + "}\n", Unknown},
		} {
			c.write("writes_test.go", strings.Replace(original, racy, edit.to, 1))
			c.Expect(replay()).To(Equal(edit.want), edit.to)
		}
	})

	// The code is no longer edited, so one build serves the rest.
	ctx := instrument.Keeping(t.Context(), t.TempDir())
	t.Run("far into a suite", func(t *testing.T) {
		config := Config{Config: c.Config, Faults: []string{Conflict}, far: time.Nanosecond}
		config.Args = []string{"-test.run=TestGinkgo"}
		NewWithT(t).Expect(Run(ctx, config)).To(HaveField("Findings", HaveExactElements(And(
			HaveField("Test", "a spec races"), HaveField("Recipe", ContainSubstring(`"-ginkgo.focus=a spec"`))))))
	})

	t.Run("strict, with a fixed port", func(t *testing.T) {
		g, config := NewWithT(t), c.Config
		config.Env = append(slices.Clone(config.Env), "PORT="+filepath.Join(c.Dir, "go.mod"))
		config.Args = []string{"-test.run=TestNoRival|TestRetry$"}
		r, err := Run(ctx, Config{Config: config, Faults: []string{Conflict}, Strict: true})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(r.Findings).To(HaveExactElements(And(HaveField("Test", "TestNoRival"), HaveField("Forced", true))))
	})

	t.Run("run with faults", func(t *testing.T) {
		g, config := NewWithT(t), c.Config
		config.Runs, config.Args = 1, []string{"-test.run=TestWaitsForTheRival"}
		for rule, failures := range map[string]int{"conflict,caller=test,times=1": 1, "Conflict, caller=Controller, times=1,": 0} {
			config.Inject = []string{rule}
			g.Expect(stress.Run(ctx, config)).To(And(HaveField("FailedRuns", failures), HaveField("Gaps", BeEmpty())))
		}
	})
}
