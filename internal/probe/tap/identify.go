package tap

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/inject"
	"github.com/flakekit/flakekit/internal/probe"
)

// identify notes which objects, at which versions, a response holds.
func (t *Tap) identify(x *inject.Exchange, r *probe.Record, resp *http.Response) {
	byTest, mediaType := x.Caller == call.ByTest, resp.Header.Get("Content-Type")
	writes := x.Modifies() || x.Verb == call.Create && x.Subresource == ""
	gets := x.Verb == call.Get && byTest && x.Name != "" && x.Subresource == ""
	switch {
	case r.Code == http.StatusConflict && x.Verb == call.Update && t.versions != nil && x.Caller != call.ByController:
		sent := bodyOf(x.Body(), x.HTTP.Header.Get("Content-Type"))
		r.Leaves = t.versions.changes(sent, sent.version())
	case byTest && !x.Reads() && slices.Contains(complaining, r.Code):
		r.Complaint = complaintOf(peek(resp), mediaType, x.Resource == "secrets")
	case !r.Succeeded(), r.DryRun:
	case x.Verb == call.List && (byTest || t.versions != nil):
		t.identifyList(x, r, peek(resp), mediaType)
	case writes || gets:
		t.identifyObject(x, r, peek(resp), mediaType)
	}
}

// complaining has the codes of the refusals whose message says more than the code does.
var complaining = []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusInternalServerError}

const longestComplaint = 400

func complaintOf(data []byte, mediaType string, secret bool) string {
	var status metav1.Status
	if inject.IsProtobuf(mediaType) {
		_ = status.Unmarshal(inject.Unwrap(data).Raw)
	} else {
		_ = json.Unmarshal(data, &status)
	}
	// The message may quote the value that was refused.
	if secret {
		return string(status.Reason)
	}
	return strings.ToValidUTF8(status.Message[:min(len(status.Message), longestComplaint)], "")
}

// peek returns a response's body, and leaves it there to be read.
func peek(resp *http.Response) []byte {
	data, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(data))
	if err != nil {
		resp.Body = io.NopCloser(io.MultiReader(resp.Body, failingReader{err}))
	}
	return data
}

func (t *Tap) identifyObject(x *inject.Exchange, r *probe.Record, data []byte, mediaType string) {
	object := bodyOf(data, mediaType)
	meta := object.meta
	if x.Subresource == "" {
		r.Kind = meta.Kind
	}
	r.UID, r.Version = string(meta.UID), meta.ResourceVersion
	r.Name = cmp.Or(r.Name, meta.Name)
	r.ByServer = object.byServer()
	if !x.Reads() {
		r.Changed, r.Marks = t.snapshots.update(meta, data, mediaType)
	}
	if !x.Reads() && t.versions != nil && x.Caller != call.ByController {
		r.Leaves = t.versions.stored(r, object)
	}
	t.versions.keep(object)
}

func (t *Tap) identifyList(x *inject.Exchange, r *probe.Record, data []byte, mediaType string) {
	// A list of everything, as of Events, says nothing of which objects the test is about.
	chooses := x.Caller == call.ByTest && (x.Namespace != "" || x.HTTP.URL.Query().Has("labelSelector"))
	if chooses {
		r.Listed = uidsIn(data)
	}
	items := itemsOf(data, mediaType)
	t.versions.keep(items...)
	if x.Caller != call.ByTest {
		return
	}
	items = slices.DeleteFunc(items, body.byServer)
	slices.SortFunc(items, func(a, b body) int { return cmp.Compare(b.version(), a.version()) })
	for _, item := range items[:min(len(items), mostUIDs)] {
		r.Items = append(r.Items, probe.Item{Namespace: item.meta.Namespace, Name: item.meta.Name, Version: item.meta.ResourceVersion})
	}
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
