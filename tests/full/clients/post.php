<?php
[, $library, $url, $key, $body] = $argv;
$headers = ["Content-Type: application/json", "Idempotency-Key: $key"];
if ($library === "curl") {
    $call = curl_init($url);
    curl_setopt_array($call, [CURLOPT_POSTFIELDS => $body, CURLOPT_HTTPHEADER => $headers]);
    exit(curl_exec($call) ? 0 : 1);
}
$context = stream_context_create(["http" => ["method" => "POST", "header" => $headers, "content" => $body]]);
exit(readfile($url, false, $context) ? 0 : 1);
