package testkit

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flakekit/flakekit/internal/patience"
)

const (
	maxDump = 256 << 10
	hidden  = "[secret]"
	// Shorter values are hidden only in their Secret, or every "1" would go.
	shortestSought = 4
)

// dump describes the namespace, Events first, as they are short and say the most.
func (s *sweeper) dump(ctx context.Context) string {
	factor, _ := patience.FromEnv() // The deletion that follows reports a bad one.
	ctx, cancel := context.WithTimeout(ctx, factor.Of(waitTimeout))
	defer cancel()
	kinds, err := s.kinds()
	var objects []unstructured.Unstructured
	if err == nil {
		objects, err = s.list(ctx, kinds)
	}
	if err != nil { // Without all Secrets, nothing else is safe to show.
		return fmt.Sprintf("testkit: namespace %s can't be shown: %v", s.namespace, err)
	}

	hide := secretsOf(objects)
	var events []corev1.Event
	var manifests strings.Builder
	for _, obj := range objects {
		scrub(obj.Object, hide)
		var event corev1.Event
		if obj.GetAPIVersion() == "v1" && obj.GetKind() == "Event" && runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &event) == nil {
			events = append(events, event)
		} else if manifests.Len() < maxDump {
			obj.SetManagedFields(nil)
			text, _ := yaml.Marshal(obj.Object) // It came from JSON.
			fmt.Fprintf(&manifests, "---\n%s", text)
		}
	}
	when := func(e corev1.Event) time.Time {
		return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
	}
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return when(a).Compare(when(b)) })

	var b strings.Builder
	fmt.Fprintf(&b, "testkit: namespace %s had %d Events and %d other objects when the test failed\n", s.namespace, len(events), len(objects)-len(events))
	for _, e := range events {
		fmt.Fprintf(&b, "%s %s %s %s/%s: %s\n", when(e).Format(time.TimeOnly), e.Type, e.Reason, e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Message)
	}
	if b.WriteString(manifests.String()); b.Len() > maxDump {
		return strings.ToValidUTF8(b.String()[:maxDump], "") + "\n[the rest is left out]"
	}
	return b.String()
}

// secretsOf blanks the Secrets among objects, and returns what hides their values
// where a controller has copied them.
func secretsOf(objects []unstructured.Unstructured) *strings.Replacer {
	var values []string
	for i := range objects {
		secret := &objects[i]
		if secret.GetAPIVersion() != "v1" || secret.GetKind() != "Secret" {
			continue
		}
		data, _, _ := unstructured.NestedStringMap(secret.Object, "data")
		for key, encoded := range data {
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			values = append(values, spellings(string(plain))...)
			data[key] = hidden
		}
		_ = unstructured.SetNestedStringMap(secret.Object, data, "data")
		// Annotations such as kubectl's last-applied-configuration repeat the values, old ones too.
		annotations := secret.GetAnnotations()
		for key := range annotations {
			annotations[key] = hidden
		}
		secret.SetAnnotations(annotations)
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // One may begin another.
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, hidden)
	}
	return strings.NewReplacer(pairs...)
}

// spellings returns the forms in which a controller may have copied a value: as it
// is, encoded, quoted, in a URL, or line by line with new indentation.
func spellings(value string) []string {
	var forms []string
	for _, text := range append(strings.Split(value, "\n"), value) {
		if text = strings.TrimSpace(text); len(text) >= shortestSought {
			inJSON, _ := json.Marshal(text)
			inGo := strconv.Quote(text)
			forms = append(forms, text, string(inJSON[1:len(inJSON)-1]), inGo[1:len(inGo)-1], url.QueryEscape(text), url.PathEscape(text), url.User(text).String())
		}
	}
	if forms != nil {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	return forms
}

// scrub works on the JSON value, before YAML could fold or escape a secret.
func scrub(value any, hide *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return hide.Replace(value)
	case map[string]any:
		for key := range value {
			value[key] = scrub(value[key], hide)
		}
	case []any:
		for i := range value {
			value[i] = scrub(value[i], hide)
		}
	}
	return value
}
