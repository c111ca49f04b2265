"""The recipes of each family, and how its weights are drawn and named."""

from . import classic, deepseek_v4, glm5_next, gpt_oss, kimi_k25, qwen3_5

RECIPES = (
    classic.RECIPES
    | glm5_next.RECIPES
    | qwen3_5.RECIPES
    | deepseek_v4.RECIPES
    | gpt_oss.RECIPES
    | kimi_k25.RECIPES
)
