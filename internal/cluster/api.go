package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

// api is the little of a client that this package needs. The flakekit command has no client-go.
type api struct {
	server    string
	transport http.RoundTripper
}

type metadata struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	OwnerReferences   []owner           `json:"ownerReferences,omitempty"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
}

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

type condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	LastTransitionTime string `json:"lastTransitionTime,omitempty"`
}

func isTrue(conditions []condition, name string) bool {
	for _, c := range conditions {
		if c.Type == name {
			return c.Status == "True"
		}
	}
	return false
}

type refusal struct {
	code int
	text string
}

func (r refusal) Error() string { return r.text }

func hasCode(err error, code int) bool {
	var refused refusal
	return errors.As(err, &refused) && refused.code == code
}

type senderKey struct{}

// as has the requests under a context show in a hunt, as those of a sender. Any others are call.Unseen.
func as(ctx context.Context, sender string) context.Context {
	return context.WithValue(ctx, senderKey{}, sender)
}

func (a api) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var sent io.Reader
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		sent = bytes.NewReader(data)
	}
	request, err := http.NewRequestWithContext(ctx, method, a.server+path, sent)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "flakekit")
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	request.Header.Set(call.SenderHeader, call.Unseen)
	if sender, named := ctx.Value(senderKey{}).(string); named {
		request.Header.Set(call.SenderHeader, sender)
	}
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var status struct{ Message string }
	_ = json.NewDecoder(response.Body).Decode(&status)
	return nil, refusal{response.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, path, response.Status, status.Message)}
}

// send reads the answer into into, unless that is nil.
func (a api) send(ctx context.Context, method, path string, body, into any) error {
	answer, err := a.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if into == nil {
		_, err = io.Copy(io.Discard, answer)
		return err
	}
	return json.NewDecoder(answer).Decode(into)
}

// retryAfter is for a server that is away, as when a test has killed it, or a webhook that isn't serving yet.
const retryAfter = 200 * time.Millisecond

// follow tells of each object at a path that matches some fields, and of each change, until the context ends.
// If the watch breaks, it begins again with all objects.
func follow[Object any](ctx context.Context, a api, path, fields string, changed func(o Object, gone bool)) {
	// With an old etcd, a watch that has no version waits in vain unless its kind was the last to be written.
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {fields}}
	for {
		if events, err := a.open(ctx, http.MethodGet, path+"?"+query.Encode(), nil); err == nil {
			for decoder := json.NewDecoder(events); ; {
				var event struct {
					Type   string
					Object Object
				}
				if decoder.Decode(&event) != nil || event.Type == "ERROR" {
					break
				}
				changed(event.Object, event.Type == "DELETED")
			}
			_ = events.Close()
		}
		if !pause(ctx, retryAfter) {
			return
		}
	}
}

// signal wakes whoever reads a channel with a buffer of one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
