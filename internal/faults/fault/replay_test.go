package fault

import (
	"testing"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

func TestATestIsPastALineOnlyOnceItHasGoneThroughAndWrittenAgain(t *testing.T) {
	const line = "a_test.go:20"
	request := func(verb, at string) probe.Record {
		return probe.Record{Request: call.Request{Verb: verb, Resource: "pods", Caller: call.ByTest}, Frames: []call.Frame{{At: at}}}
	}
	through, write, failure := request(call.Get, line), request(call.Create, "a_test.go:50"), probe.Record{What: probe.Failed}
	dryRun := write
	dryRun.DryRun = true
	for name, c := range map[string]struct {
		records []probe.Record
		past    bool
	}{
		"it writes again":              {[]probe.Record{through, write, failure}, true},
		"it never gets to the line":    {[]probe.Record{write, failure}, false},
		"it writes before the line":    {[]probe.Record{write, through, failure}, false},
		"it writes only in a dry run":  {[]probe.Record{through, dryRun, failure}, false},
		"it writes only to clean up":   {[]probe.Record{through, failure, write}, false},
		"it only looks at another one": {[]probe.Record{through, request(call.Get, "a_test.go:21"), failure}, false},
	} {
		var run trace.Run
		for i, r := range c.records {
			r.During, r.Start, r.End = "a", time.Unix(int64(i+1), 0), time.Unix(int64(i+1), 1)
			run.Records = append(run.Records, &r)
		}
		if got := writesAfter(&run, "a", line); got != c.past {
			t.Errorf("%s: past is %v", name, got)
		}
	}
}
