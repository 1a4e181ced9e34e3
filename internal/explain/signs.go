package explain

import (
	"regexp"
	"slices"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

// This file says how a test could see that what it has to wait for has happened. flakekit fix writes that as a wait.

// mostWaits bounds those that fix is given to try.
const mostWaits = 4

// waitsFor begins with the signs of what was proved. The other writes of the stop may follow from that too.
func (p *pair) waitsFor(e awaited) (waits []result.Wait) {
	switch r := e.record; {
	case r.Verb == call.Watch && p.isCreation(r):
		waits = []result.Wait{{For: result.SignCached, Kind: p.kind(r), Lines: p.linesNaming(r)}}
	case r.IsRequest():
		waits = p.signsOf(r)
	}
	if w := p.write(); p.acts() && w.Verb == call.Create && !w.Succeeded() && p.cured.lands(p.move) {
		waits = slices.Insert(waits, 0, result.Wait{For: result.SignAccepted})
	}
	if e.until != atRest {
		for _, w := range slices.DeleteFunc(p.writes(), func(w *probe.Record) bool { return w == e.record }) {
			waits = append(waits, p.signsOf(w)...)
		}
	}
	return waits[:min(len(waits), mostWaits)]
}

// lands reports whether a move of another run has written with success in this one.
func (s *story) lands(m *move) bool {
	twin := s.twin(m)
	return twin != nil && twin.write() != nil && twin.write().Succeeded()
}

func (p *pair) waitsForStart(e awaited) []result.Wait {
	if waits := waitsForPart(e.until.Part); waits != nil {
		return waits
	}
	// That a controller has started shows only in what it does.
	var waits []result.Wait
	for _, w := range p.writes() {
		if pass := p.cured.passes[w.Pass]; e.until == atRest || pass != nil && pass.Part == e.until.Part {
			waits = append(waits, p.signsOf(w)...)
		}
	}
	return waits[:min(len(waits), mostWaits)]
}

func waitsForPart(part string) []result.Wait {
	switch part {
	case probe.WebhookPart:
		return []result.Wait{{For: result.SignWebhook}}
	case probe.CachePart:
		return []result.Wait{{For: result.SignSynced}}
	}
	return nil
}

var conditionField = regexp.MustCompile(`^status\.conditions\[(.+)\]$`)

// mostSigns is how many of one write's are worth trying. They all show the same thing.
const mostSigns = 2

// signsOf takes a controller's write of the cured run. There are none unless the test has a name for its object.
func (p *pair) signsOf(w *probe.Record) (signs []result.Wait) {
	lines := p.linesNaming(w)
	add := func(sign result.Sign, field, value string) {
		if len(lines) > 0 && len(signs) < mostSigns {
			signs = append(signs, result.Wait{For: sign, Kind: p.kind(w), Lines: lines, Field: field, Value: value})
		}
	}
	removed := slices.ContainsFunc(p.cured.events, func(e *event) bool { return e.Gone && e.UID == w.UID && p.during(e.Start) })
	switch {
	case w.Verb == call.Create && w.Subresource == "":
		add(result.SignExists, "", "")
	case w.Verb == call.Delete || removed:
		add(result.SignGone, "", "")
	}
	for _, mark := range w.Marks {
		switch condition := conditionField.FindStringSubmatch(mark.Field); {
		case mark.Field == probe.FinalizersField:
			add(result.SignFinalizer, "", mark.Value)
		case condition != nil:
			add(result.SignCondition, condition[1], mark.Value)
		case mark.Value == "":
			add(result.SignField, mark.Field, "")
		}
	}
	return signs
}
