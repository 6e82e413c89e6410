package hide

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// These rules apply only to files that git does not track. They are hand-written, because the
// available libraries compile hundreds of regular expressions at start-up, which every command
// would pay for. Here an expression is compiled only once a file contains its keyword.

// ByFolder returns why every file in a folder of this name is likely to be secret, or "".
func ByFolder(name string) Reason {
	switch name = strings.ToLower(name); name {
	case ".aws", ".azure", ".gcloud", ".gnupg", ".kube", ".oci", ".password-store", ".secrets", ".ssh", ".terraform.d":
		return Credentials
	}
	if strings.HasPrefix(name, ".env") {
		return EnvFile
	}
	return ""
}

// ByName returns why the file at p is secret whatever its content, or "". It ignores case, and
// recognises backup and editor copies such as .npmrc~.
func ByName(p string) Reason {
	dir, name := path.Split(strings.ToLower(p))
	for name = strings.Trim(name, "#~"); ; name = strings.TrimSuffix(name, path.Ext(name)) {
		if why := byPlainName(path.Base(dir), name); why != "" {
			return why
		}
		switch ext := path.Ext(name); ext {
		case ".swp", ".swo": // vim puts a dot in front, unless there is one
			if why := byPlainName(path.Base(dir), strings.TrimSuffix(strings.TrimPrefix(name, "."), ext)); why != "" {
				return why
			}
		case ".bak", ".backup", ".old", ".orig", ".save", ".tmp", ".copy", ".local", ".dev", ".prod", ".production", ".staging", ".txt":
		default:
			return ""
		}
	}
}

func byPlainName(dir, name string) Reason {
	ext := path.Ext(name)
	stem := strings.TrimSuffix(name, ext)
	switch ext {
	case ".env", ".flaskenv":
		return EnvFile
	case ".p12", ".pfx", ".p8", ".pk8", ".pkcs12", ".ppk", ".jks", ".jceks", ".keystore", ".keytab", ".kdbx", ".key":
		return PrivateKey
	case ".tfvars", ".tfstate", ".tfplan", ".pkrvars", ".kubeconfig", ".ovpn", ".publishsettings", ".secret", ".secrets", ".token":
		return Credentials
	}
	switch name {
	case "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519":
		return PrivateKey
	case ".npmrc", ".pypirc", ".netrc", "_netrc", ".git-credentials", ".pgpass", "pgpass.conf", ".my.cnf", ".mylogin.cnf", ".htpasswd",
		".s3cfg", ".boto", ".dockercfg", ".terraformrc", ".vault-token", ".vault_pass", ".authinfo", ".sentryclirc",
		"kubeconfig", "rclone.conf", "auth.json", "token.json", "local.settings.json", "keystore.properties", "key.properties",
		".bash_history", ".zsh_history", ".psql_history", ".mysql_history":
		return Credentials
	}
	switch dir + "/" + name {
	case ".docker/config.json", "gh/hosts.yml", ".m2/settings.xml", ".bundle/config", ".gradle/gradle.properties":
		return Credentials
	}
	words := strings.FieldsFunc(stem, func(r rune) bool { return r < 'a' || r > 'z' })
	isNamedFor := func(kinds ...string) bool { return len(words) > 0 && slices.Contains(kinds, words[len(words)-1]) }
	switch {
	case strings.HasPrefix(name, ".env"), strings.HasPrefix(name, ".dev.vars"), stem == "env" && (ext == ".local" || ext == ".prod" || ext == ".production"):
		return EnvFile
	case ext == ".txt" && isNamedFor("password", "passwords", "token", "cookies", "key"), ext == "" && isNamedFor("password"),
		ext == ".json" && (isNamedFor("storagestate", "cookies") || strings.HasSuffix(stem, ".postman_environment")), dir == "secrets" && isConfigExt(ext) && ext != ".sh":
		return Credentials
	case !isConfigExt(ext):
		return ""
	case strings.HasSuffix(stem, ".tfvars"), strings.HasSuffix(stem, ".tfstate"), strings.HasPrefix(stem, "client_secret"),
		slices.Contains([]string{"credentials", "secrets", "secret"}, strings.TrimPrefix(stem, ".")):
		return Credentials
	default:
		return ""
	}
}

// isConfigExt reports whether files with this extension hold values, rather than code or prose.
func isConfigExt(ext string) bool {
	switch ext {
	case "", ".cfg", ".cnf", ".conf", ".config", ".csv", ".hcl", ".ini", ".json", ".properties", ".sh", ".toml", ".txt", ".xml", ".yaml", ".yml":
		return true
	}
	return false
}

// contentRule is an expression that matches around one of its keywords.
type contentRule struct {
	why      Reason
	keywords []string
	// separators, if set, are the bytes of which one must come soon after a keyword.
	separators string
	pattern    func() *regexp.Regexp
}

func rule(why Reason, keywords, expression string) contentRule {
	return contentRule{why, strings.Split(keywords, ","), "", sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })}
}

// tokenRules apply to any file. They match only a whole token, so code that merely mentions a
// token's prefix passes.
var tokenRules = sync.OnceValue(func() []contentRule {
	return []contentRule{
		// PEM, OpenSSH and PGP keys, also as a string in JSON.
		rule(PrivateKey, "PRIVATE KEY", `PRIVATE KEY( BLOCK)?-----(\s|\\[rn])+([A-Za-z0-9+/]{40}|[A-Z][A-Za-z-]+: )`),
		rule(PrivateKey, "AGE-SECRET-KEY-", `AGE-SECRET-KEY-1[A-Z0-9]{58}`),
		rule(PrivateKey, "PuTTY-User-Key-File-,client-key-data", `PuTTY-User-Key-File-\d: ssh|client-key-data"?: *"?[A-Za-z0-9+/]{40}`),
		// PEM in base64, at each of its three alignments.
		rule(PrivateKey, "UFJJVkFURSBLRVkt,BSSVZBVEUgS0VZL,QUklWQVRFIEtFWS", `(UFJJVkFURSBLRVkt|BSSVZBVEUgS0VZL|QUklWQVRFIEtFWS)[A-Za-z0-9+/\n]{60}`),
		rule(Credentials, "kind: Secret", `(?m)^kind: Secret\s(?s:.*)^(data|stringData):\s+[\w.-]+: *"?(?P<value>[^\s"]{6,})`),
		rule(Credentials, " -u , --user ", `(-u|--user) ["']?[\w.@-]+:(?P<value>[^\s"']{6,})`),
		rule(Credentials, "AKIA,ASIA", `\b(AKIA|ASIA)[A-Z2-7]{16}\b`),
		rule(Credentials, "ghp_,gho_,ghu_,ghs_,ghr_,github_pat_", `\b(gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60})`),
		rule(Credentials, "glpat-,npm_,pypi-AgE,hf_,dckr_pat_,dop_v1_,hvs.", `\b(glpat-[\w-]{20}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50}|hf_[A-Za-z]{34}|dckr_pat_[\w-]{27}|dop_v1_[0-9a-f]{64}|hvs\.[\w-]{24})`),
		rule(Credentials, "sk-,gsk_", `\b(sk-(ant|proj|svcacct|admin|or)-[\w-]{40}|sk-[A-Za-z0-9]{32}|gsk_[A-Za-z0-9]{48})`),
		rule(Credentials, "k_live_,k_test_,whsec_,shpat_", `\b([sr]k_(live|test)_[A-Za-z0-9]{24}|whsec_[A-Za-z0-9]{32}|shpat_[0-9a-f]{32})`),
		rule(Credentials, "xox,hooks.slack.com/", `\bxox[abpr]-\d+-[\w-]{20}|hooks\.slack\.com/services/T\w+/B\w+/\w{20}`),
		rule(Credentials, "AIza,GOCSPX-,ya29.,SG.,AccountKey=", `\b(AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w-]{50}|SG\.[\w-]{22}\.[\w-]{43}|AccountKey=[A-Za-z0-9+/]{86})`),
		rule(Credentials, "Bearer ", `Authorization"?: *"?Bearer (?P<value>[\w.+/=-]{20,})`),
		rule(Credentials, "://", `://[^\s/:@"']*:(?P<value>[^\s/@"']{6,})@[\w-]`),
	}
})

// These rules match a value that is assigned to a name such as "token", in lower-cased text.
// In code, the value must be quoted and long. In a configuration file any value counts, and a
// password counts even if it is a plain word.
var (
	settingRule  = assignmentRule(secretNames, `["']?(?P<value>[!#-&(-+\--:=-~]{6,})([\s"'<,;]|$)`)
	literalRule  = assignmentRule(secretNames, `["'](?P<value>[\w.+/=!@#^&-]{16,})["']`)
	passwordRule = assignmentRule(`password|passwd`, `["']?(?P<word>[a-z_-]{10,})["']?[ \t\r]*([,\n]|$)`)
)

const secretNames = `password|passwd|_pwd|secret|token|[_"]auth|(api|access|secret|private|signing|encryption)[_-]?key|secret_key_base`

func assignmentRule(names, value string) contentRule {
	r := rule(Credentials, "passw,pwd,secret,token,key,auth", `(`+names+`)(["']?[ \t]*[=:>]|',)[ \t]*`+value)
	r.separators = "=:>,"
	return r
}

// ByContent returns why data, the content of the file at p, is secret, or "".
func ByContent(p string, data []byte) Reason {
	if isKeyInDER(data) {
		return PrivateKey
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	for _, r := range tokenRules() {
		if r.foundIn(data) {
			return r.why
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return ""
	}
	lower, name := bytes.ToLower(data), strings.ToLower(path.Base(p))
	if literalRule.foundIn(lower) || isConfigExt(path.Ext(strings.TrimPrefix(name, "."))) && (settingRule.foundIn(lower) || passwordRule.foundIn(lower)) {
		return Credentials
	}
	return ""
}

// isKeyInDER recognises PKCS #1, PKCS #8 and SEC 1 keys by their start: a sequence, a version,
// and the next tag.
func isKeyInDER(data []byte) bool {
	if len(data) < 32 || data[0] != 0x30 {
		return false
	}
	body := data[2:]
	if data[1] > 0x80 {
		body = body[min(data[1]&0x7f, 2):]
	}
	return slices.ContainsFunc([]string{"\x02\x01\x00\x30", "\x02\x01\x00\x02", "\x02\x01\x01\x04"}, func(start string) bool { return bytes.HasPrefix(body, []byte(start)) })
}

// foundIn runs the expression only near a keyword, because an expression is a hundred times
// slower than a substring search.
func (r contentRule) foundIn(data []byte) bool {
	const before, closely, after = 32, 24, 512
	for _, keyword := range r.keywords {
		for at := 0; ; at += len(keyword) {
			next := bytes.Index(data[at:], []byte(keyword))
			if next < 0 {
				break
			}
			if at += next; r.separators != "" && !isFollowedBy(data[at:min(at+closely, len(data))], r.separators) {
				continue
			}
			if slices.ContainsFunc(r.pattern().FindAllSubmatch(data[max(at-before, 0):min(at+after, len(data))], -1), r.isRealSecret) {
				return true
			}
		}
	}
	return false
}

// isFollowedBy reports whether the name at the start of text is followed by one of the bytes.
func isFollowedBy(text []byte, next string) bool {
	rest := bytes.TrimLeft(bytes.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz_"), "\"' \t")
	return len(rest) == 0 || strings.IndexByte(next, rest[0]) >= 0
}

func (r contentRule) isRealSecret(match [][]byte) bool {
	if at := r.pattern().SubexpIndex("value"); at >= 0 {
		return !isWords(strings.ToLower(string(match[at]))) && !isPlaceholder(string(match[at]))
	}
	if at := r.pattern().SubexpIndex("word"); at >= 0 {
		return !bytes.Contains(match[at], []byte("passw")) && !isPlaceholder(string(match[at]))
	}
	return !bytes.Contains(match[0], []byte("EXAMPLE"))
}

// isWords reports whether a value in lower case reads as a name, such as "user-2-token".
func isWords(value string) bool {
	const longest, letters = 24, "abcdefghijklmnopqrstuvwxyz"
	return len(value) <= longest && !slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("_.-/", r) }),
		func(word string) bool { return len(word) > 1 && strings.Trim(word, letters) != "" })
}

// isPlaceholder reports whether a value is a stand-in for a secret, such as "${TOKEN}" or
// "changeme".
func isPlaceholder(value string) bool {
	value = strings.ToLower(value)
	hasLetter := strings.ContainsAny(value, "abcdefghijklmnopqrstuvwxyz")
	return !hasLetter || strings.ContainsAny(value[:1], "$%<*~^") || strings.ContainsAny(value, "{}()[]") ||
		slices.ContainsFunc([]string{"example", "changeme", "your", "xxxx", "dummy", "placeholder"}, func(word string) bool { return strings.Contains(value, word) })
}
