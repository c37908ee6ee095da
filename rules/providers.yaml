# Model provider presets by id. A field left out has its default; the default protocol is chat.
# base_url comes before /chat/completions or /responses, /v1/messages (anthropic), /v1beta (gemini).
openai:
  title: OpenAI
  base_url: https://api.openai.com/v1
  url_variable: OPENAI_BASE_URL
  key_variables: [OPENAI_API_KEY]
  prices: openai
  max_tokens_field: max_completion_tokens
openai_responses:
  title: OpenAI (Responses)
  protocol: responses
  base_url: https://api.openai.com/v1
  url_variable: OPENAI_BASE_URL
  key_variables: [OPENAI_API_KEY]
  prices: openai
azure:
  title: Azure OpenAI
  url_variable: AZURE_OPENAI_ENDPOINT
  key_variables: [AZURE_OPENAI_API_KEY]
  prices: azure
  max_tokens_field: max_completion_tokens
anthropic:
  title: Anthropic
  protocol: anthropic
  base_url: https://api.anthropic.com
  url_variable: ANTHROPIC_BASE_URL
  key_variables: [ANTHROPIC_API_KEY]
  prices: anthropic
gemini:
  title: Google Gemini
  protocol: gemini
  base_url: https://generativelanguage.googleapis.com
  url_variable: GOOGLE_GEMINI_BASE_URL
  key_variables: [GEMINI_API_KEY, GOOGLE_API_KEY]
  prices: google
dashscope:
  title: DashScope (China)
  base_url: https://dashscope.aliyuncs.com/compatible-mode/v1
  url_variable: DASHSCOPE_COMPATIBLE_BASE_URL
  key_variables: [DASHSCOPE_API_KEY]
dashscope_intl:
  title: DashScope (International)
  base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
  url_variable: DASHSCOPE_COMPATIBLE_BASE_URL
  key_variables: [DASHSCOPE_API_KEY]
deepseek:
  title: DeepSeek
  base_url: https://api.deepseek.com
  key_variables: [DEEPSEEK_API_KEY]
  prices: deepseek
  needs_reasoning: true
kimi:
  title: Kimi
  base_url: https://api.moonshot.ai/v1
  key_variables: [MOONSHOT_API_KEY]
  prices: moonshotai
  needs_reasoning: true
  max_tokens_field: max_completion_tokens
kimi_cn:
  title: Kimi (China)
  base_url: https://api.moonshot.cn/v1
  key_variables: [MOONSHOT_API_KEY]
  prices: moonshotai
  needs_reasoning: true
  max_tokens_field: max_completion_tokens
zhipu:
  title: Z.AI
  base_url: https://api.z.ai/api/paas/v4
  url_variable: ZAI_BASE_URL
  key_variables: [ZAI_API_KEY]
  prices: zai
zhipu_cn:
  title: Zhipu BigModel (China)
  base_url: https://open.bigmodel.cn/api/paas/v4
  url_variable: ZHIPUAI_BASE_URL
  key_variables: [ZHIPUAI_API_KEY, ZAI_API_KEY]
  prices: zhipuai
minimax:
  title: MiniMax
  protocol: anthropic
  base_url: https://api.minimax.io/anthropic
  key_variables: [MINIMAX_API_KEY]
  prices: minimax
minimax_cn:
  title: MiniMax (China)
  protocol: anthropic
  base_url: https://api.minimaxi.com/anthropic
  key_variables: [MINIMAX_API_KEY]
  prices: minimax
volcengine:
  title: Volcengine Ark
  base_url: https://ark.cn-beijing.volces.com/api/v3
  key_variables: [ARK_API_KEY, VOLCENGINE_API_KEY]
siliconflow:
  title: SiliconFlow
  base_url: https://api.siliconflow.com/v1
  key_variables: [SILICONFLOW_API_KEY]
siliconflow_cn:
  title: SiliconFlow (China)
  base_url: https://api.siliconflow.cn/v1
  key_variables: [SILICONFLOW_API_KEY]
modelscope:
  title: ModelScope
  base_url: https://api-inference.modelscope.cn/v1
  key_variables: [MODELSCOPE_API_KEY, MODELSCOPE_SDK_TOKEN]
openrouter:
  title: OpenRouter
  base_url: https://openrouter.ai/api/v1
  key_variables: [OPENROUTER_API_KEY]
  prices: openrouter
  cache_marks: [anthropic/, "~anthropic/", qwen/, deepseek/deepseek-v3.2]
ollama:
  title: Ollama
  base_url: http://localhost:11434/v1
  url_variable: OLLAMA_HOST
  key_variables: [OLLAMA_API_KEY]
  key_optional: true
  timeout_s: 1800
lmstudio:
  title: LM Studio
  base_url: http://localhost:1234/v1
  key_variables: [LM_API_TOKEN, LM_STUDIO_API_KEY]
  key_optional: true
  timeout_s: 1800
vllm:
  title: vLLM
  base_url: http://localhost:8000/v1
  key_variables: [VLLM_API_KEY]
  key_optional: true
  timeout_s: 1800
llamacpp:
  title: llama.cpp
  base_url: http://127.0.0.1:9931/v1
  key_variables: [LLAMA_API_KEY]
  key_optional: true
  timeout_s: 1800
