package explain

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// recorded reads a failing and a passing run of one of the hunt's corpus tests. To record a pair
// again, empty its file and run go test ./internal/hunt -record.
func recorded(t testing.TB, name string) Input {
	var in Input
	data, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	NewWithT(t).Expect(json.Unmarshal(data, &in), err).To(Succeed())
	in.Code = source.New(&gotest.Module{Dir: t.TempDir()}) // The corpus has changed since.
	return in
}

// readOff returns what the traces alone show.
func readOff(in Input) Result {
	return compare(in).read(slices.Concat(plainRules, misdeeds, lastRules))
}

// edit makes a recorded pair into a near miss.
type edit func(*Input)

type which func(*probe.Record) bool

func byTest(r *probe.Record) bool { return r.Caller == call.ByTest }

func controllerWrite(r *probe.Record) bool { return r.IsRequest() && !r.Reads() && !byTest(r) }

func conflicted(r *probe.Record) bool { return r.Code == http.StatusConflict }

func is(what ...string) which {
	return func(r *probe.Record) bool { return slices.Contains(what, r.What) }
}

func change(chosen which, how func(*probe.Record)) edit {
	return func(in *Input) {
		for _, r := range in.Failing.Records {
			if chosen(r) {
				how(r)
			}
		}
	}
}

func drop(chosen which) edit {
	return func(in *Input) { in.Failing.Records = slices.DeleteFunc(in.Failing.Records, chosen) }
}

func both(edits ...edit) edit {
	return func(in *Input) {
		for _, e := range edits {
			e(in)
		}
	}
}

// noDifference has the passing run do just what the failing one did.
func noDifference(in *Input) { in.Passing = in.Failing }

// nothingLate takes the holds out, with the events that they held.
var nothingLate = drop(is(probe.Held, probe.Released))

// firstAttemptOnly drops the retries of the test's write.
func firstAttemptOnly(in *Input) {
	first := in.Failing.Records[slices.IndexFunc(in.Failing.Records, func(r *probe.Record) bool { return byTest(r) && conflicted(r) })]
	first.Looped = false
	drop(func(r *probe.Record) bool { return r != first && byTest(r) && conflicted(r) })(in)
}

const notKnown = result.CauseUnknown

var pairs = []struct {
	name  string
	cause result.Cause
	blame result.Blame
	// misses must each get the cause that they name, and never the pair's.
	misses []miss
}{
	{"TestNoRetry", result.CauseUnretriedWrite, result.BlameTest, []miss{
		{"it is inside a retry", change(conflicted, func(r *probe.Record) { r.Looped = true }), result.CauseBrokenRetry},
		{"it is refused for another reason", change(conflicted, func(r *probe.Record) { r.Code = http.StatusForbidden }), notKnown},
	}},
	{"TestRetryWithoutRefetch", result.CauseBrokenRetry, result.BlameTest, []miss{
		{"there is one attempt", firstAttemptOnly, result.CauseUnretriedWrite},
		{"each attempt has a new version", change(conflicted, func(r *probe.Record) { r.Lock = r.Start.Format(time.RFC3339Nano) }), result.CauseExhaustedRetry},
	}},
	{"TestExpectInsideEventually", result.CauseBrokenRetry, result.BlameTest, []miss{
		{"there is no wait around it", both(firstAttemptOnly, drop(is(probe.Waited))), result.CauseUnretriedWrite},
	}},
	{"TestRetryRunsOut", result.CauseExhaustedRetry, result.BlameTest, []miss{
		{"all attempts have one version", change(conflicted, func(r *probe.Record) { r.Lock = "1" }), result.CauseBrokenRetry},
	}},
	{"TestReadsTheCacheTooSoon", result.CauseStaleRead, result.BlameTest, []miss{
		{"the cache wasn't behind", both(nothingLate, drop(is(probe.Arrived))), notKnown},
		{"the test reads something else", change(is(probe.Cached), func(r *probe.Record) { r.Name = "another" }), notKnown},
	}},
	{"specs-count-objects", result.CauseTestOrder, result.BlameTest, []miss{
		{"it passes in that order too", noDifference, notKnown},
		{"the other test never ran", func(in *Input) { in.Polluter.Name = "another" }, notKnown},
	}},
	{"TestCauseWebhookNotStarted", result.CauseNotReady, result.BlameTest, []miss{
		{"the server had been up for long", both(nothingLate, change(is(probe.Started), func(r *probe.Record) {
			r.Start, r.End = r.Start.Add(-time.Minute), r.End.Add(-time.Minute)
		})), notKnown},
	}},
	{"TestCauseCacheNotStarted", result.CauseNotReady, result.BlameTest, []miss{
		{"no start was seen", both(nothingLate, drop(is(probe.Started))), notKnown},
	}},
	{"TestRecoverSwallowed-flaky", result.CauseDroppedError, result.BlameOperator, []miss{
		{"the write isn't needed for a pass", func(in *Input) { in.Passing.Records = slices.DeleteFunc(in.Passing.Records, controllerWrite) }, notKnown},
	}},
	{"TestRecoverNeverReported-flaky", result.CauseDroppedError, result.BlameOperator, []miss{
		{"no write failed", change(controllerWrite, func(r *probe.Record) { r.Code, r.Fault = http.StatusOK, "" }), notKnown},
	}},
	{"TestReportedFinalizerIsLost", result.CauseLostUpdate, result.BlameOperator, []miss{
		{"they write different fields", both(nothingLate, change(controllerWrite, func(r *probe.Record) { r.Changed = []string{"data." + r.Version} })), notKnown},
		{"it overwrites when it passes too", both(nothingLate, noDifference), notKnown},
	}},
	{"TestControllerCountsFromItsCache", result.CauseRepeatedAction, result.BlameOperator, []miss{
		{"it creates as many when it passes", both(nothingLate, noDifference), notKnown},
	}},
	{"TestReportedCreateIsRepeated", result.CauseRepeatedAction, result.BlameOperator, []miss{
		{"it repeats when it passes too", both(nothingLate, noDifference), notKnown},
	}},
}

type miss struct {
	when  string
	edit  edit
	cause result.Cause
}

func TestRecordedPairs(t *testing.T) {
	for _, pair := range pairs {
		t.Run(pair.name, func(t *testing.T) {
			g, r := NewWithT(t), readOff(recorded(t, pair.name))
			g.Expect(r.Diagnosis).To(And(HaveField("Cause", pair.cause), HaveField("Blame", pair.blame)))
			g.Expect(r.At).To(MatchRegexp(`_test\.go:\d+$`))
			g.Expect(r.Advice).NotTo(BeEmpty())
			g.Expect(len(r.Timeline)).To(BeNumerically("~", 6, 4))
			g.Expect(r.Timeline).To(ContainElement(HaveField("Refused", true)))
		})
		for _, miss := range pair.misses {
			t.Run(pair.name+" but "+miss.when, func(t *testing.T) {
				g, in := NewWithT(t), recorded(t, pair.name)
				miss.edit(&in)
				r := readOff(in)
				g.Expect(r.Cause).To(Equal(miss.cause), r.Why)
				g.Expect(r.Advice == "").To(Equal(miss.cause == notKnown), r.Advice)
			})
		}
	}
}

// On a busy machine, the test sees what a write has stored before the controller has its answer.
func TestALateAnswerChangesNoCause(t *testing.T) {
	in := recorded(t, "TestReportedFinalizerIsLost")
	for _, r := range in.Passing.Records {
		if controllerWrite(r) {
			r.End = r.End.Add(time.Second)
		}
	}
	NewWithT(t).Expect(readOff(in).Cause).To(Equal(result.CauseLostUpdate))
}

// A run can be killed at any point, and a hook can be missing, so any record may be lacking.
func TestTracesWithHoles(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 2))
	for _, pair := range pairs {
		whole := recorded(t, pair.name)
		for range 100 {
			in, share := whole, random.Float64()
			thinned := func(run *trace.Run) *trace.Run {
				return &trace.Run{Events: run.Events, Records: slices.DeleteFunc(slices.Clone(run.Records), func(*probe.Record) bool { return random.Float64() < share/2 })}
			}
			in.Failing, in.Passing = thinned(in.Failing), thinned(in.Passing)
			r := readOff(in)
			g.Expect(r.Why).NotTo(Or(BeEmpty(), ContainSubstring("%!")))
			g.Expect(r.Advice == "").To(Equal(r.Cause == notKnown))
			g.Expect(slices.IsSortedFunc(r.Timeline, func(a, b result.Step) int { return int(1000 * (a.Millis - b.Millis)) })).To(BeTrue())
		}
	}
}

func TestAgreed(t *testing.T) {
	for votes, want := range map[string]result.Cause{
		"leftover leftover stale-read":          result.CauseLeftover,
		"leftover unknown":                      result.CauseLeftover,
		"leftover stale-read":                   notKnown,
		"leftover unknown unknown":              notKnown,
		"leftover leftover stale-read unknown":  notKnown,
		"leftover stale-read early-action none": notKnown,
	} {
		var results []Result
		for cause := range strings.FieldsSeq(votes) {
			results = append(results, Result{Diagnosis: result.Diagnosis{Cause: result.Cause(cause)}, Advice: strings.TrimPrefix(cause, "unknown")})
		}
		g, r := NewWithT(t), agreed(results)
		g.Expect(r.Cause).To(Equal(want), votes)
		g.Expect(r.Advice == "").To(Equal(want == notKnown), votes)
	}
}

// Many parts of a manager are held at once, and a finding's heading must name the one that its cause does.
func TestTheLatePartIsNamed(t *testing.T) {
	for name, part := range map[string]string{"TestCauseWebhookNotStarted": probe.WebhookPart, "TestCauseCacheNotStarted": probe.CachePart, "TestNoRetry": ""} {
		NewWithT(t).Expect(readOff(recorded(t, name)).LatePart).To(Equal(part), name)
	}
}

func TestAWaitThatIsGivenOneStaleResult(t *testing.T) {
	// The recorded test reads the cache at line 24, and fails at line 25.
	for code, want := range map[string]result.Cause{
		"Eventually(has(cached, cm)).\nShould(BeTrue())":      result.CauseStaleRead,
		"has(cached, cm)\nEventually(gauge).Should(BeZero())": notKnown,
	} {
		g, in, dir := NewWithT(t), recorded(t, "TestReadsTheCacheTooSoon"), t.TempDir()
		g.Expect(os.Mkdir(filepath.Join(dir, "timing"), 0o700)).To(Succeed())
		text := "package timing" + strings.Repeat("\n", 22) + "func TestReadsTheCacheTooSoon(t *testing.T) {\n" + code + "\n}\n"
		g.Expect(os.WriteFile(filepath.Join(dir, "timing/timing_test.go"), []byte(text), 0o600)).To(Succeed())
		in.Code, in.Passing = source.New(&gotest.Module{Dir: dir}), nil

		failed := slices.IndexFunc(in.Failing.Records, is(probe.Failed))
		wait := *in.Failing.Records[failed]
		wait.What, wait.Caller, wait.Cut, wait.Start = probe.Waited, call.ByTest, true, wait.Start.Add(-time.Microsecond)
		in.Failing.Records = slices.Insert(in.Failing.Records, failed, &wait)
		g.Expect(readOff(in).Cause).To(Equal(want), code)
	}
}

func TestALogAfterItsTestIsALeftover(t *testing.T) {
	in := recorded(t, "TestSleepsForTheController")
	in.Failure.Message = "panic: Log in goroutine after TestOther/sub has completed: pass finished"
	NewWithT(t).Expect(readOff(in).Diagnosis).To(And(
		HaveField("Cause", result.CauseLeftover), HaveField("Proof", result.ProofTrace), HaveField("Why", ContainSubstring("TestOther had started"))))
}

// An order is a cause only once it has been put to the test.
func TestNoOrderIsReadOffTheTraces(t *testing.T) {
	for _, o := range orders {
		r := readOff(recorded(t, o.name))
		NewWithT(t).Expect(r).To(And(HaveField("Cause", notKnown), HaveField("Advice", ""), HaveField("Proof", BeEmpty())), o.name)
	}
}
