package trace

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
)

func TestOutsiders(t *testing.T) {
	const test, controller = call.ByTest, call.ByController
	list := func(s *script, name, version string) {
		r := s.send(test, call.List, "", "", "")
		r.Code, r.Items = http.StatusOK, []probe.Item{{Name: name, Version: version}}
	}
	remove := func(s *script) { s.send(test, call.Delete, "a", "", "").Code = http.StatusOK }
	miss := func(s *script) { s.send(test, call.Get, "a", "", "").Code = http.StatusNotFound }
	for name, c := range map[string]struct {
		then func(*script)
		want bool
	}{
		"changes the test's object":     {func(s *script) { s.send(test, call.Get, "a", "", "11") }, true},
		"makes an object":               {func(s *script) { s.send(test, call.Get, "b", "", "11") }, true},
		"makes one that is listed":      {func(s *script) { list(s, "b", "11") }, true},
		"deletes":                       {miss, true},
		"writes before a controller":    {func(s *script) { s.send(controller, call.Update, "a", "11", "12") }, true},
		"writes before the clean-up":    {func(s *script) { s.send(test, call.Get, "a", "", "11"); remove(s) }, true},
		"a controller here has written": {func(s *script) { list(s, "a", "11"); s.send(controller, call.Update, "a", "10", "11") }, false},
		"it was there before":           {func(s *script) { s.send(test, call.Get, "old", "", "3") }, false},
		"the server has written":        {func(s *script) { s.send(test, call.Get, "a", "", "11").ByServer = true }, false},
		"the test has deleted":          {func(s *script) { remove(s); s.send(test, call.Get, "a", "", "11"); miss(s) }, false},
		"an Event is read through another group": {func(s *script) {
			s.add(probe.Record{What: probe.Untraced, Request: call.Request{Verb: call.Create, Resource: "events"}})
			r := s.send(test, call.Get, "b", "", "11")
			r.Group, r.Resource = "events.k8s.io", "events"
		}, false},
		"envtest has written": {func(s *script) {
			s.add(probe.Record{What: probe.Untraced, Request: call.Request{Verb: call.Create, Resource: "pods"}})
			s.send(test, call.Get, "b", "", "11")
		}, false},
	} {
		s := &script{test: "TestA"}
		s.send(test, call.Create, "a", "", "10")
		c.then(s)
		s.pass()
		NewWithT(t).Expect(s.Outcomes()).To(HaveExactElements(HaveField("Outsider", c.want)), name)
	}
}
