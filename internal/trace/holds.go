package trace

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
)

// Hold sums up the holds of one scope that began in one test.
type Hold struct {
	fault.Scope
	// Sort is as in fault.Order.Hold, and From is the test in which it began.
	Sort string `json:"sort"`
	From string `json:"from"`
	// Stall is the one that a busy machine would need for the same effect.
	Stall time.Duration `json:"stall"`
}

// Span is one hold from its start to its release.
type Span struct {
	*fault.Record // of its start
	// Release is nil if the run ended first.
	Release *fault.Record
	// Refused is set if it, or another write of the object in its time, was then refused.
	Refused bool
}

// mattered returns the last time at which the test went on without the held thing. Those
// that the test never overtook have the zero time.
func (s Span) mattered() time.Time {
	switch {
	case s.Release == nil:
		return s.Start.Add(time.Hour)
	case s.Release.Overtaken == nil:
		return time.Time{}
	}
	return *s.Release.Overtaken
}

// Spans returns the holds that lasted into a test's time, the likeliest to have mattered first.
func (r *Run) Spans(test string) []Span { return r.spansByTest()[test] }

func (r *Run) spansByTest() map[string][]Span {
	releases := map[int]*fault.Record{}
	refusals := map[fault.Request][]*fault.Record{}
	for _, record := range r.Records {
		if record.What == fault.Released {
			releases[record.Hold] = record
		}
		if record.IsRequest() && record.Holdable == fault.SlowController && (record.Code == http.StatusConflict || record.Code == http.StatusNotFound) {
			refusals[objectName(record)] = append(refusals[objectName(record)], record)
		}
	}
	byTest := map[string][]Span{}
	for _, record := range r.Records {
		if record.What != fault.Held {
			continue
		}
		span := Span{Record: record, Release: releases[record.Hold]}
		span.Refused = span.Release != nil && slices.ContainsFunc(refusals[objectName(record)], func(w *fault.Record) bool {
			return w.Start.Before(span.Release.End) && w.End.After(span.Release.End)
		})
		byTest[span.During] = append(byTest[span.During], span)
		if span.Release != nil && span.Release.During != span.During {
			byTest[span.Release.During] = append(byTest[span.Release.During], span)
		}
	}
	for _, spans := range byTest {
		slices.SortStableFunc(spans, moreSuspect)
	}
	return byTest
}

func objectName(r *fault.Record) fault.Request {
	return fault.Request{Group: r.Group, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name}
}

// moreSuspect puts first what the test last went on without, then writes that were refused,
// and then what was released last.
func moreSuspect(a, b Span) int {
	refused := func(s Span) int {
		if s.Refused {
			return 1
		}
		return 0
	}
	released := func(s Span) time.Time { return cmp.Or(s.Release, s.Record).End }
	return cmp.Or(b.mattered().Compare(a.mattered()), refused(b)-refused(a), released(b).Compare(released(a)))
}

func (r *Run) holdsByTest() map[string][]Hold {
	byTest := map[string][]Hold{}
	for test, spans := range r.spansByTest() {
		seen := map[Hold]bool{}
		for _, span := range spans {
			hold := Hold{Scope: span.Scope(), Sort: span.Fault, From: span.During}
			if seen[hold] {
				continue
			}
			seen[hold] = true
			if span.Release != nil {
				hold.Stall = span.Release.Stall
			}
			byTest[test] = append(byTest[test], hold)
		}
	}
	return byTest
}
