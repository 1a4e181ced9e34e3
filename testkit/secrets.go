package testkit

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	hidden = "[secret]"
	// Shorter values are hidden only in their Secret, or every "1" would go.
	shortestSought = 4
)

func isSecret(obj unstructured.Unstructured) bool {
	return obj.GetAPIVersion() == "v1" && obj.GetKind() == "Secret"
}

// secretsOf blanks the Secrets among objects, and returns what hides their values
// where a controller has copied them.
func secretsOf(objects []unstructured.Unstructured) *strings.Replacer {
	var values []string
	for i := range objects {
		secret := &objects[i]
		if !isSecret(*secret) {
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
		text = strings.TrimSpace(text)
		if len(text) >= shortestSought {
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
		return scrubText(value, hide)
	case int64:
		if digits := strconv.FormatInt(value, 10); hide.Replace(digits) != digits {
			return hidden
		}
	case float64:
		if digits := strconv.FormatFloat(value, 'f', -1, 64); hide.Replace(digits) != digits {
			return hidden
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			entry := scrub(value[key], hide)
			delete(value, key)
			shown := hide.Replace(key)
			for shown != key && value[shown] != nil { // Two keys may differ only in what is hidden.
				shown += "'"
			}
			value[shown] = entry
		}
	case []any:
		for i := range value {
			value[i] = scrub(value[i], hide)
		}
	}
	return value
}

// scrubText also looks inside base64, in which binaryData and every other field of bytes is written.
func scrubText(text string, hide *strings.Replacer) string {
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && hide.Replace(string(decoded)) != string(decoded) {
		return hidden
	}
	return hide.Replace(text)
}
