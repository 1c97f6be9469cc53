require "net/http"

url, key, body = ARGV
headers = { "Content-Type" => "application/json", "Idempotency-Key" => key }
print Net::HTTP.post(URI(url), body, headers).body
